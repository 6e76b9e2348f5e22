"""Settings in `[tool.skim]` of pyproject.toml."""

import json

import pytest

from pytest_skim import pyproject
from pytest_skim.compat.config import settings_only
from pytest_skim.listing.cache_folders import homes
from pytest_skim.plugin import pytest_addoption

PYTESTS_FILES = {
    "pytest.ini": "[pytest]\n",
    "tox.ini": "[pytest]\n",
    "setup.cfg": "[tool:pytest]\n",
    "pyproject.toml": "[tool.pytest.ini_options]\n",
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)

    def read(table, name, *arguments, add_options=pytest_addoption):
        with open("pyproject.toml", "a", encoding="utf-8") as file:
            file.write(f"\n[tool.skim]\n{table}\n")
        with settings_only([*arguments], add_options) as config:
            return config.getini(name)

    return read


@pytest.mark.parametrize("file", PYTESTS_FILES)
def test_it_counts_beside_each_of_pytests_files(read, tmp_path, file):
    (tmp_path / file).write_text(PYTESTS_FILES[file] + "skim_cache_dir = 'own'\n")

    assert read("always = ['a b.py']\ncache_dir = 'table'", "skim_always") == ["a b.py"]
    with settings_only([], pytest_addoption) as config:
        assert config.getini("skim_cache_dir").strip("'") == "own"


def test_an_override_wins(read):
    assert read("enabled = true", "skim", "-o", "skim=false") is False


def test_every_declared_setting_has_a_key(read):
    declared = {}

    def add_options(parser):
        pytest_addoption(parser)
        parser.addini("skim_added_later", "", type="args")
        declared.update({name: entry[2] for name, entry in parser._inidict.items() if "skim" in name})

    with settings_only([], add_options):
        samples = {bool: True, int: 7, str: "x", list: ["x"]}
        values = {name: samples[type(default)] for name, default in declared.items()}
    read(
        "\n".join(f"{pyproject.key_of(name)} = {json.dumps(values[name])}" for name in values),
        "skim",
        add_options=add_options,
    )

    with settings_only([], add_options) as config:
        assert {name: config.getini(name) for name in values} == values
    assert {"skim", "skim_floor", "skim_added_later"} < values.keys()


@pytest.mark.parametrize("key", ["cache_limit", "cache-limit", "skim_cache_limit"])
def test_spellings(read, key):
    assert read(f"{key} = 5", "skim_cache_limit") == 5


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("alwys = []", "unknown key 'alwys'; did you mean 'always'?"),
        ("enable = true", "did you mean 'enabled'?"),
        ("zzz = 1", "the keys are always, "),
        ("always = 'a.py'", "'always' must be a list of strings"),
        ("always = [1]", "'always' must be a list of strings"),
        ("enabled = 'yes'", "'enabled' must be true or false, not 'yes'"),
        ("floor = true", "'floor' must be a whole number"),
        ("floor = 1\nskim_floor = 2", "'floor' is given twice"),
        ("[tool.skim.always]", "'always' must be a list of strings"),
    ],
)
def test_mistakes_are_named(read, table, message):
    with pytest.raises(pytest.UsageError) as raised:
        read(table, "skim")

    assert "[tool.skim] in " in str(raised.value) and message in str(raised.value)


def test_files_as_people_save_them(tmp_path):
    path = tmp_path / "pyproject.toml"
    path.write_bytes(b"\xef\xbb\xbf[tool]\r\nskim.enabled = true\r\n")
    assert pyproject.read_table(path) == {"enabled": True}

    path.write_text("name = skimmer")
    assert pyproject.read_table(path) == {}

    path.write_text("[tool.skim]\nenabled = yes")
    with pytest.raises(ValueError, match=r"no valid TOML.*line 2"):
        pyproject.read_table(path)


def test_skim_list_finds_the_cache_and_the_commands_without_pytest(read, tmp_path, monkeypatch):
    monkeypatch.delenv("SKIM_CACHE_DIR", raising=False)
    (tmp_path / "kept").mkdir()
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    read("cache_dir = 'kept'\ncommands = ['hg id']", "skim")

    assert next(homes([])) == (str(tmp_path / "kept"), ["hg id"])


def test_it_switches_skim_on_and_a_change_to_it_voids_the_records(fruit):
    table = "[tool.skim]\nenabled = true\n"
    fruit.write(
        {"pyproject.toml": table + "ignore_inputs = ['FLAVOUR']"},
        flavours="import os\nNAMES = [os.getenv('FLAVOUR', 'old')]",
        test_figs="import flavours, pytest\n@pytest.mark.parametrize('x', flavours.NAMES)\ndef test_it(x): pass",
    )
    fruit.pytest("--strict-config")
    assert fruit.pytest("--strict-config", "-k", "peel").test_files == {"test_apple.py"}

    fruit.write({"pyproject.toml": table})
    fruit.pytest("--strict-config")

    assert fruit.agree("--strict-config", "-k", "new", env={"FLAVOUR": "new"}).ran == [
        "test_figs.py::test_it[new] passed"
    ]


def test_a_run_without_the_table_loads_nothing_more(fruit):
    fruit.write(
        {"pyproject.toml": "[dependency-groups]\ndev = ['pytest-skim']"},
        test_modules="import sys\ndef test_it(): assert [m for m in sys.modules if 'pytest_skim.' in m] == ['pytest_skim.plugin']",
    )

    assert fruit.pytest().exit_code == 0


@pytest.mark.thorough
def test_a_warm_process_notices_an_edit(fruit, warm):
    fruit.write({"pyproject.toml": "[tool.skim]\nfloor = 1"})
    warm.run()
    assert warm.run().stage == "project"

    fruit.write({"pyproject.toml": "[tool.skim]\nfloor = 9"})

    assert warm.run().exit_code == 1


@pytest.mark.parametrize("plugin", [[], ["-p", "skim"]])
def test_the_audit_reads_it(fruit, plugin):
    fruit.write({"pyproject.toml": "[tool.skim]\nenabled = true\naudit_accept = ['no-such-code']"})

    assert "no-such-code" in fruit.python("-m", "pytest_skim", "audit", "--", *plugin).output
