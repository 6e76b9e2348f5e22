"""A generated monorepo with `python_files = *.py`: half its files have no test and are slow to import."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

FILES_PER_SERVICE = 100
# A file under services/ is free of tests exactly when its name does not start like this.
TEST_PREFIX = "check_"

_SHARED = {
    "pytest.ini": """\
[pytest]
python_files = *.py
pythonpath = lib
DJANGO_SETTINGS_MODULE = core.settings
markers = nightly
""",
    "lib/core/__init__.py": "",
    "lib/core/settings.py": """\
SECRET_KEY = "benchmark"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
""",
    "lib/core/money.py": """\
def cents(amount):
    return round(amount * 100)


def describe(amount):
    return f"{amount:.2f}"
""",
    "lib/core/records.py": """\
from django.db import models


class Stamped(models.Model):
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True
""",
    "lib/engines/__init__.py": "",
    "services/__init__.py": "",
}

_ENGINE = '''\
"""Stands for a heavy dependency."""

TABLE = {{number: str(number * {service}) for number in range(20_000)}}


def look_up(number):
    return TABLE[number]
'''

_WITHOUT_TESTS = {
    "models": """\
from django.db import models

from core.records import Stamped


class Entry{index}(Stamped):
    title = models.CharField(max_length=80)
    amount = models.DecimalField(max_digits=9, decimal_places=2)

    class Meta:
        app_label = "service{service}"

    def __str__(self):
        return self.title
""",
    "views": """\
from django.http import JsonResponse
from django.views import View
from django.views.decorators.http import require_GET

from core.money import describe


class Detail{index}(View):
    def get(self, request):
        return JsonResponse({{"total": describe({index})}})


@require_GET
def health(request):
    return JsonResponse({{}})
""",
    "jobs": """\
import dataclasses
import logging

from engines import engine{service}

log = logging.getLogger(__name__)
LIMITS = sorted(engine{service}.look_up(number) for number in range(2_000))


@dataclasses.dataclass
class Job{index}:
    attempts: int = 0


def main():
    log.info("limits: %s", LIMITS)


if __name__ == "__main__":
    main()
""",
    "forms": """\
from django import forms


class Form{index}(forms.Form):
    email = forms.EmailField()
    age = forms.IntegerField(min_value=0)
""",
    "support": """\
from django.test import SimpleTestCase


class Base{index}(SimpleTestCase):
    def assert_positive(self, amount):
        self.assertGreater(amount, 0)
""",
}

_WITH_TESTS = [
    """\
import pytest

from core.money import cents


@pytest.mark.parametrize("zone", ["zone{service}x", "home"])
def test_zones(zone):
    assert zone


{mark}def test_rule_{service}_{index}x():
    assert cents({index}) == {index}00
""",
    """\
from django.test import SimpleTestCase

from core.money import cents


class Rules(SimpleTestCase):
    def test_rule_{service}_{index}x(self):
        self.assertEqual(cents({index}), {index}00)
""",
]


def ids(file_count: int) -> Iterator[str]:
    """Of the tests that `generate` writes, in no special order."""
    for service in range(file_count // FILES_PER_SERVICE):
        for index in range(FILES_PER_SERVICE // 2):
            rule = f"test_rule_{service}_{index}x"
            names = (
                [f"Rules::{rule}"] if index % 2 else [rule, f"test_zones[zone{service}x]", "test_zones[home]"]
            )
            yield from (f"services/service{service}/{TEST_PREFIX}{index}.py::{name}" for name in names)


def generate(root: Path, file_count: int) -> None:
    files = dict(_SHARED)
    for service in range(file_count // FILES_PER_SERVICE):
        folder = f"services/service{service}"
        files[f"lib/engines/engine{service}.py"] = _ENGINE.format(service=service)
        files[f"{folder}/__init__.py"] = ""
        for index in range(FILES_PER_SERVICE // 2):
            values = {"service": service, "index": index, "mark": "@pytest.mark.nightly\n" * (index == 0)}
            files[f"{folder}/{TEST_PREFIX}{index}.py"] = _WITH_TESTS[index % 2].format(**values)
            if index:  # __init__.py is the first file without tests
                kind, template = list(_WITHOUT_TESTS.items())[index % len(_WITHOUT_TESTS)]
                files[f"{folder}/{kind}_{index}.py"] = template.format(**values)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
