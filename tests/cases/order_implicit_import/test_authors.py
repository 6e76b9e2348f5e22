from library.authors import Author


def test_debut():
    assert not Author().books
