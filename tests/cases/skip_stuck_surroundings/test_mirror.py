import pytest

from library.options import OPTIONS

if not OPTIONS.get("MIRROR"):
    pytest.skip("needs a mirror", allow_module_level=True)


def test_mirror():
    pytest.fail("this must be seen")
