import pytest

from library import kiosk

if kiosk.__version__ < "1":
    pytest.skip("not stable yet", allow_module_level=True)


def test_kiosk():
    pytest.fail("this must be seen")
