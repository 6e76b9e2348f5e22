import pytest

from library.cards import summary


@pytest.mark.parametrize("variable", summary.__code__.co_varnames)
def test_is_spelled_out(variable):
    assert len(variable) > 3
