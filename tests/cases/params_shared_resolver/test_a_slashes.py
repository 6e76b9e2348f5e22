import pytest
from django.urls import get_resolver


@pytest.mark.parametrize("route", get_resolver().url_patterns, ids=lambda route: route.name)
def test_ends_in_a_slash(route):
    assert str(route.pattern).endswith("/")
