import pytest
from shop.prices import discounted


@pytest.mark.parametrize(("percent", "expected"), [(0, 200), (25, 150)])
def test_discount(percent, expected):
    assert discounted(200, percent) == expected
