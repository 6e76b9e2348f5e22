import inspect
import re

import pytest

from library.cards import summary


@pytest.mark.parametrize("key", re.findall(r'book\["(\w+)"\]', inspect.getsource(summary)))
def test_is_a_column(key):
    assert key == "title"
