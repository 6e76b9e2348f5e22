import xml.dom.pulldom


def test_parser():
    assert xml.dom.pulldom.START_ELEMENT
