import pytest

from library import export_formats


@pytest.mark.parametrize("name", export_formats())
def test_reader_exists(name):
    assert name in ("format0", "format1")
