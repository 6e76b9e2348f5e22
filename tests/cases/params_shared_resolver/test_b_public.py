import pytest
from django.urls import get_resolver


@pytest.mark.parametrize("route", get_resolver().url_patterns, ids=lambda route: route.name)
def test_is_public(route):
    assert route.name == "search"
