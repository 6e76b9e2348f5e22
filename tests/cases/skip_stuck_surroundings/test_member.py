import os

import pytest

if not os.path.isfile(os.path.expanduser("~/card.txt")):
    pytest.skip("needs a card", allow_module_level=True)


def test_member():
    pytest.fail("this must be seen")
