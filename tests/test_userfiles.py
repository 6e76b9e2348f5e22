"""Files and settings, as people save and type them."""

import subprocess
import sys

import pytest
from guarding import commit_all

from pytest_skim import userfiles
from pytest_skim.cache.source import read_text
from pytest_skim.compat.config import settings_only
from pytest_skim.listing.cache_folders import homes
from pytest_skim.plugin import pytest_addoption as add_options
from pytest_skim.profile import files
from pytest_skim.scan.extract import extract
from pytest_skim.scan.reading.source import Source
from pytest_skim.session.idle_globs import matches_a_file
from pytest_skim.session.settings import Globs, setting


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_is_the_same_however_it_is_saved(encoding):
    assert userfiles.decode("Jos\xe9: 3 passed\r\n".encode(encoding)) == "Jos\xe9: 3 passed\n"


@pytest.mark.parametrize("lines_above", [0, 3])
def test_source_with_a_latin_1_comment_is_read(tmp_path, lines_above):
    source = b"\n" * lines_above + b"# by Jos\xe9\r\ndef test_\xc3\xa9(): pass\r\n"
    (tmp_path / "a.py").write_bytes(source)

    assert read_text(str(tmp_path / "a.py")).endswith("\ndef test_\xe9(): pass\n")
    assert Source(source).tree.body[0].name == "test_\xe9"


def test_a_stray_byte_in_a_string_is_left_to_python():
    assert "cannot be parsed" in extract(b"NAME = 'Jos\xe9'\n").problem


def test_a_step_summary_is_added_to_and_another_file_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    for name in ("summary", "other"):
        (tmp_path / name).write_text("earlier")
        files.write(tmp_path / name, "# report")

    assert (tmp_path / "summary").read_text() == "earlier\n# report"
    assert (tmp_path / "other").read_text() == "# report"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdout as a link")
def test_a_log_behind_stdout_is_added_to(tmp_path):
    (tmp_path / "log").write_text("earlier")
    script = "from pytest_skim.profile.files import *; write(Path('/dev/stdout'), 'report')"
    with (tmp_path / "log").open("ab") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)

    assert (tmp_path / "log").read_text() == "earlier\nreport"


def read_setting(folder, file, text, name):
    (folder / file).write_text(text)
    with settings_only(["-c", str(folder / file)], add_options) as config:
        return setting(config, name)


@pytest.mark.parametrize("name", ["skim_always", "skim_ignore_inputs", "skim_unsplit", "skim_changed_ignore"])
def test_comments_in_a_list_of_globs(tmp_path, name):
    text = f"[pytest]\n{name} = # these:\n  docs  # src isn't\n  c#/* ; nor lib\n  'a #1' b\\ 2 tests\\*.py\n"

    assert read_setting(tmp_path, "pytest.ini", text, name) == ["docs", "c#/*", "a #1", "b 2", "tests/*.py"]


@pytest.mark.parametrize("name", ["skim_commands", "skim_changed_map", "skim_audit_accept"])
def test_comments_in_a_list_of_lines(tmp_path, name):
    text = f'[tool.pytest.ini_options]\n{name} = """\n# a -> b\nc -> d  # it\'s e\n"""\n'

    assert read_setting(tmp_path, "pyproject.toml", text, name) == ["c -> d"]


@pytest.mark.parametrize(
    "table", ["tool.pytest.ini_options", *["tool.pytest"] * (pytest.version_tuple >= (9,))]
)
def test_a_toml_list_keeps_its_entries_whole(tmp_path, table):
    text = f'[{table}]\nskim_always = ["my tests #1"]\n'

    assert read_setting(tmp_path, "pyproject.toml", text, "skim_always") == ["my tests #1"]


def test_skim_list_reads_commands_without_their_comments(tmp_path, monkeypatch):
    (tmp_path / "pytest.ini").write_text("[pytest]\nskim_commands = git ls-files  # the fixtures\n")
    monkeypatch.setenv("SKIM_CACHE_DIR", "cache")

    assert next(homes([str(tmp_path)])).commands == ["git ls-files"]


@pytest.mark.parametrize(
    ("glob", "matches"),
    [
        *(
            (glob, True)
            for glob in ("/tests/reg", "tests\\reg\\*.py", "tests/reg/*.py,", "./tests/", "test_r.py")
        ),
        *((glob, True) for glob in ("tests/**/reg/*.py", "*/reg", "t?sts/reg")),
        *((glob, False) for glob in ("reg", "test/*", "tests/reg,tests", "*.md", ".")),
    ],
)
def test_a_glob_is_idle_exactly_if_it_matches_no_file(tmp_path, glob, matches):
    (tmp_path / "tests/reg").mkdir(parents=True)
    (tmp_path / "tests/reg/test_r.py").touch()

    assert matches_a_file(tmp_path, glob) is Globs([glob]).match("tests/reg/test_r.py") is matches


def test_each_idle_glob_is_named_whatever_the_run_collects(fruit):
    fruit.configure(
        "skim_always = /test_pear.py a.py",
        "skim_unsplit = b/*",
        "skim_changed_ignore = *.ini c",
        "skim_changed_map = d -> test_pear.py e",
        "skim_ignore_inputs = BUILD_STAMP f/g.json",
    )
    commit_all(fruit)
    fruit.write(test_apple="def test_peel(): return")

    result = fruit.skim("test_apple.py", "--skim-shard=1/1", "--skim-changed=HEAD")

    named = {line.split()[3] for line in result.skim_lines if "matches no file" in line}
    assert (result.exit_code, named) == (0, {"a.py", "b/*", "c", "d", "e", "f/g.json"})
    assert "1 is in skim_always" in fruit.skim("--skim-name", "peel").summary
