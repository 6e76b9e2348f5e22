from library.feeds import root_of


def test_first_event():
    assert root_of("<feed/>") == "START_DOCUMENT"
