"""conda's packages are libraries, though they name the folder in which they were built."""

import json
import os
import sys

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.files import FileHashes
from pytest_skim.records.installed import Installed

SITE = "Lib/site-packages" if os.name == "nt" else "lib/python3.12/site-packages"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def look(files):
        for name, text in {f"{SITE}/big/__init__.py": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        hashes = FileHashes(Store(tmp_path / "cache", 1))
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(tmp_path / SITE)])
            return Installed(hashes)

    return look


def built_locally(installer):
    files = {
        "RECORD": "big/__init__.py,sha256=x,1\n",
        "INSTALLER": installer,
        "direct_url.json": '{"url": "file:///work"}',
    }
    return {f"{SITE}/big-1.0.dist-info/{name}": text for name, text in files.items()}


def listed_by_conda(build="0"):
    return {f"conda-meta/big-1.0-{build}.json": json.dumps({"files": [f"{SITE}/big/__init__.py", "bin/big"]})}


@pytest.mark.parametrize(
    ("files", "owner"),
    [
        (built_locally("conda\n"), "big"),
        (listed_by_conda(), "big"),
        (built_locally("pip"), None),
        (built_locally("pip") | listed_by_conda(), None),
        ({"conda-meta/big-1.0-0.json": "{"}, None),
    ],
)
def test_whose_file_it_is(installed, tmp_path, files, owner):
    found, package = installed(files), tmp_path / SITE / "big"

    assert found.top_level(str(package / "__init__.py")) == owner
    assert not owner or (
        found.lists(str(package / "__init__.py")) and not found.lists(str(package / "new.py"))
    )


def test_another_build_is_another_package(installed, tmp_path):
    before = installed(listed_by_conda("0")).identity
    (tmp_path / "conda-meta/big-1.0-0.json").unlink()

    assert installed(listed_by_conda("1")).identity != before
