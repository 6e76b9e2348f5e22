from library.loans import lend


def test_lend():
    assert lend("Emma", 1) == ("Emma", 22)
