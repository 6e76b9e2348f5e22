"""Planted causes are named, at their lines. How close the times are is for benchmarks/profiler.py."""

import json
import socket
import sys

import pytest

SLOW = "import time\ntime.sleep(0.15)\n"
BUSY = "import time\ndef spin():\n    end = time.perf_counter() + 0.15\n    while time.perf_counter() < end: pass\n"
TEST = "\ndef test_it(): pass\n"


def blamed(profile):
    return {entry["where"]: entry for entry in profile["blame"]}


def phases(profile):
    return {phase["name"]: phase for phase in profile["account"]}


@pytest.mark.parametrize("import_mode", ["prepend", "importlib"])
def test_planted_causes_are_on_the_first_screen(project, skim, import_mode):
    project.configure("pythonpath = .")
    project.write(
        for_conftest=SLOW,
        shared=SLOW,
        busy=BUSY,
        conftest="import os\nimport for_conftest\n",
        test_a="import shared" + TEST,
        test_b="\n\nimport shared" + TEST,
        test_body="import busy\nx = 1\nbusy.spin()" + TEST,
        test_cases="import pytest, busy\ndef cases():\n    busy.spin()\n    return [1]\n@pytest.mark.parametrize(\n    'x',\n    cases(),\n)\ndef test_it(x): pass",
    )
    (project.home / "plugins" / "slow_plugin.py").write_text("\n" + SLOW)

    result = skim("profile", "--json", "p.json", "--", "-p", "slow_plugin", "--import-mode", import_mode)

    profile = json.loads((project.root / "p.json").read_text())
    causes = {
        "conftest.py:2": "import",
        "test_a.py:1": "import",
        "test_body.py:3": "code",
        "test_cases.py:7": "parameters",
        "../plugins/slow_plugin.py:3": "code",
    }
    assert result.exit_code == 0
    assert len(result.out.splitlines()) <= 45
    for where, kind in causes.items():
        assert f" s  {where}  " in result.out
        assert blamed(profile)[where]["kind"] == kind
    assert blamed(profile)["conftest.py:2"]["chain"][-1]["where"] == "for_conftest.py:2"
    assert blamed(profile)["test_a.py:1"]["also_imported_by"] == ["test_b.py:3"]
    assert blamed(profile)["test_a.py:1"]["saves"] == 0
    assert blamed(profile)["conftest.py:2"]["saves"] > 0
    assert [part["name"] for part in phases(profile)["conftests"]["parts"]] == ["conftest.py"]
    assert [part["name"] for part in phases(profile)["plugins"]["parts"]] == ["slow_plugin"]
    assert sum(profile["phases"].values()) == pytest.approx(profile["seconds"], abs=0.005)


def test_hooks_and_late_parameters_are_blamed(project, skim):
    project.write(
        conftest="""\
        import pytest, time
        @pytest.hookimpl(wrapper=True)
        def pytest_collection_modifyitems():
            yield
            time.sleep(0.1)
        @pytest.hookimpl(hookwrapper=True)
        def pytest_sessionstart():
            time.sleep(0.1)
            yield
        """,
        test_ids="""\
        import pytest, time
        def name(value):
            time.sleep(0.1)
        @pytest.mark.parametrize("x", [1], ids=name)
        def test_it(x): pass
        """,
    )

    profile = skim("profile", "--json").json

    assert {"conftest.py:5", "conftest.py:8"} <= blamed(profile).keys()
    assert blamed(profile)["test_ids.py:4"]["chain"][-1]["where"] == "test_ids.py:3"
    assert [part["name"] for part in phases(profile)["hooks"]["parts"]] == ["conftest.py"]


def test_relative_and_computed_imports_count_as_importers(project, skim):
    project.write(
        {
            "shop/__init__.py": "",
            "shop/slow.py": SLOW,
            "shop/test_a.py": "from . import slow" + TEST,
            "shop/test_b.py": "from .slow import time" + TEST,
            "shop/test_c.py": "import pytest\npytest.importorskip('shop.slow')" + TEST,
        }
    )

    profile = skim("profile", "--json").json

    assert blamed(profile)["shop/test_a.py:1"]["also_imported_by"] == ["shop/test_b.py:1", "shop/test_c.py:2"]
    assert {file["path"]: file["modules"] for file in profile["files"]} == {
        "shop/test_a.py": 3,
        "shop/test_b.py": 1,
        "shop/test_c.py": 1,
    }


def test_effects_are_named_without_their_arguments(project, skim):
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.write(
            test_effects=f"""\
            import os, socket, subprocess, sys, time
            socket.create_connection(("127.0.0.1", {server.getsockname()[1]})).close()
            subprocess.run([sys.executable, "-S", "-c", "", os.environ["TOKEN"]], timeout=60)
            time.sleep(0)
            def test_it(): time.sleep(0)
            """
        )
        project.env["TOKEN"] = "hunter2"

        result = skim("profile", "--run", "--json")

    effects = [(effect["where"], effect["kind"]) for effect in result.json["effects"]]
    assert effects == [
        ("test_effects.py:2", "socket"),
        ("test_effects.py:3", "subprocess"),
        ("test_effects.py:4", "sleep"),
    ]
    assert "hunter2" not in result.out


@pytest.mark.skipif(sys.platform == "win32", reason="memory is not measured on Windows")
def test_memory_is_charged_to_the_file_that_takes_it(fruit, skim):
    fruit.write(test_big="DATA = b'x' * 50 * 2**20")

    files = {file["path"]: file["memory"] for file in skim("profile", "--json").json["files"]}

    assert files["test_big.py"] > 45 * 2**20 > 10 * 2**20 > files["test_pear.py"]


def test_importers_of_a_cheap_parent_package_are_not_listed(project, skim):
    project.write({"shop/__init__.py": "", "shop/slow.py": SLOW, "shop/quick.py": ""})
    project.write(test_a="from shop import slow" + TEST, test_b="import shop.quick" + TEST)

    entry = blamed(skim("profile", "--json").json)["test_a.py:1"]

    assert entry["also_imported_by"] == []
    assert entry["saves"] >= 0.15


def test_djangos_set_up_urlconf_and_migrations_are_told_apart(project, skim):
    pytest.importorskip("django")
    project.write(
        {
            "shop/__init__.py": "",
            "shop/models.py": SLOW,
            "shop/urls.py": SLOW + "urlpatterns = []",
            "shop/migrations/__init__.py": "",
            "shop/migrations/0001_initial.py": SLOW + "from django.db.migrations import Migration",
        },
        conftest="""\
        import django, django.conf
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        django.conf.settings.configure(INSTALLED_APPS=["shop"], ROOT_URLCONF="shop.urls", DATABASES={"default": database})
        django.setup()
        """,
        test_shop="""\
        from django import urls
        from django.core.management import call_command
        urls.get_resolver().url_patterns
        def test_it(): call_command("migrate")
        """,
    )

    profile = skim("profile", "--run", "--json").json

    assert profile["exit_code"] == 0
    assert min(profile["phases"][phase] for phase in ("Django set-up", "URLconf", "migrations")) >= 0.15
    assert {"conftest.py:4", "test_shop.py:3"} <= blamed(profile).keys()
