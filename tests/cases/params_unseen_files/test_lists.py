from pathlib import Path

import pytest


@pytest.mark.parametrize("name", sorted(path.stem for path in (Path.home() / "lists").iterdir()))
def test_reading_list(name):
    assert name
