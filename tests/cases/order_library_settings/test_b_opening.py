from django.conf import settings


def test_local_hours():
    assert settings.TIME_ZONE == "Europe/Oslo"
