from library.building import Shelf

POETRY = Shelf("poetry")


def test_label():
    assert POETRY.label == "poetry"
