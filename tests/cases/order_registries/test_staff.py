from library.staff import staff


def test_page():
    assert staff() == "staff"
