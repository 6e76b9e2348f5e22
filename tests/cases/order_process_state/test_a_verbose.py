import logging

logging.getLogger("library").setLevel("DEBUG")


def test_verbose():
    pass
