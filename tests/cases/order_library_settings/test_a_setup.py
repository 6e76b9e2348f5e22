import hypothesis
from django.conf import settings

settings.configure(TIME_ZONE="Europe/Oslo")
hypothesis.settings.register_profile("brief", max_examples=3, database=None)
hypothesis.settings.load_profile("brief")


def test_configured():
    assert settings.configured
