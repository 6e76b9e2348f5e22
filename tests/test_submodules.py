"""Submodules that one test file uses as attributes, and only another imports."""

import pytest

DECORATED = "import wsgiref, pytest\n@pytest.mark.parametrize('x', [wsgiref.util.request_uri])\ndef test_uses(x): pass"


@pytest.mark.parametrize(
    ("used", "other"),
    [
        ("shop.till", "import shop.till"),
        ("shop.till", "import shop.door"),
        ("shop.back.room", "import shop.back.room"),
        ("wsgiref.util", "import helper"),
        ("unittest.mock", "from unittest import mock"),
        ("wsgiref.util", "from wsgiref import util"),
        ("shop.till", "def helper(): import shop.till"),
    ],
)
def test_submodule_that_only_a_skipped_file_imports(project, used, other):
    project.write({"shop/__init__.py": "", "shop/till.py": "", "shop/door.py": "from . import till"})
    project.write({"shop/back/__init__.py": "", "shop/back/room.py": ""}, helper="import wsgiref.util")
    project.write(
        test_user=f"import {used.partition('.')[0]}\ndef test_uses(): assert {used}",
        test_zone=f"{other}\ndef test_other(): pass",
    )
    project.skim("--co")

    result = project.agree("-k", "uses")

    assert "test_zone.py" not in result.imported
    assert result.exit_code == other.startswith("def")


@pytest.mark.parametrize(
    "user",
    [
        "def test_uses():\n    import wsgiref\n    assert wsgiref.util",
        "def test_uses(address): pass",
        "from contracts import Base\nclass TestIt(Base): pass",
        "import testing\ndef test_uses(): assert testing.Client().address()",
        "from testing import Client\ndef test_uses(): assert Client().address()",
    ],
)
def test_used_elsewhere_than_at_the_top(project, user):
    project.write(contracts="import wsgiref\nclass Base:\n    def test_uses(self): assert wsgiref.util")
    project.write(testing="import wsgiref\nclass Client:\n    def address(self): return wsgiref.util")
    project.write(
        conftest="import wsgiref, pytest\n@pytest.fixture\ndef address(): return wsgiref.util"
        * ("address)" in user),
        test_user=user,
        test_zone="import wsgiref.util\ndef test_other(): pass",
    )
    project.skim("--co")

    assert project.agree("-k", "uses").exit_code == 0


@pytest.mark.parametrize(("lender", "exit_code"), [("test_early", 0), ("test_zone", 2)])
@pytest.mark.parametrize("package", ["wsgiref", "shop"])
@pytest.mark.sampled
def test_used_at_import_by_a_new_file(project, package, lender, exit_code):
    project.write({"shop/__init__.py": "", "shop/util.py": "def request_uri(): pass"})
    project.write(**{lender: f"import {package}.util\ndef test_other(): pass"})
    project.skim("--co")
    project.write(test_user=DECORATED.replace("wsgiref", package))

    for restarts in (bool(exit_code), False):
        result = project.agree("-k", "uses")
        assert (result.exit_code, result.restarted) == (exit_code, restarts)


@pytest.mark.parametrize(
    ("user", "restarts"),
    [
        ("from shop import back\nback.room", False),
        ("import os, shop.back as rear\nrear.room", False),
        ("import shop.back.roomy\nshop.back.room", False),
        ("import shop.back\ngetattr(shop.back, 'room')", True),
        ("import shop.door", True),
    ],
)
def test_other_ways_to_use_it_at_import(project, user, restarts):
    project.write(
        {f"shop/{name}.py": "" for name in ("__init__", "back/__init__", "back/room", "back/roomy")}
    )
    project.write({"shop/door.py": "from shop import back\nback.room"})
    project.write(test_early="import shop.back.room\ndef test_other(): pass")
    project.skim("--co")
    project.write(test_user=f"{user}\ndef test_uses(): pass")

    result = project.agree("-k", "uses")

    assert (result.exit_code, result.restarted) == (0, restarts)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_import_that_no_record_shows(project, is_recorded):
    project.write({f"shop/{name}.py": "" for name in ("__init__", "door", "till")})
    project.write({"shop/hall.py": "import shop.till"}, test_zone="import shop.door\ndef test_other(): pass")
    if is_recorded:
        project.skim("--co")
    project.write(
        {"shop/door.py": "from . import hall"}, test_user="import shop\ndef test_uses(): assert shop.till"
    )

    result = project.agree_by_name("uses")

    assert result.exit_code == 0
    assert "test_zone.py" not in result.imported


def test_used_at_import_in_another_shard_or_worker(project):
    project.use("pytest-xdist")
    project.write(test_early="import wsgiref.util\ndef test_other(): pass", test_user=DECORATED)

    shards = [project.skim(f"--skim-shard={number}/2") for number in (1, 2)]

    assert sorted(test for shard in shards for test in shard.ran) == project.plain().ran
    assert project.skim("-n2", "--skim-dist").exit_code == 0
