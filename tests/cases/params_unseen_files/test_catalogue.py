import os

import lxml.etree
import pytest

CATALOGUE = lxml.etree.parse(os.path.join(os.path.dirname(__file__), "catalogue.xml"))


@pytest.mark.parametrize("title", [book.text for book in CATALOGUE.iter("book")])
def test_title(title):
    assert len(title) < 5
