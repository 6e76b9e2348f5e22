from library.readers import READERS


def test_by_name():
    assert "Dummy" in READERS
