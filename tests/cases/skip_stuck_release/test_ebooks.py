import pytest

from library import MAJOR

if MAJOR < 5:
    pytest.skip("comes with 5.0", allow_module_level=True)


def test_ebooks():
    pytest.fail("this must be seen")
