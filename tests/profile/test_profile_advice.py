"""Each piece of advice can be followed to the letter, and loses no test."""

import shlex

SLOW = "import time\ntime.sleep(0.2)\nVALUE = 1\n"
TEST = "def test_it(): pass\n"


def changes(profile, kind):
    return [advice["change"] for advice in profile["advice"] if advice["kind"] == kind]


def plant_barren_tree(project, top):
    project.write({f"{top}/{a}/{b}/notes.txt": "" for a in range(15) for b in range(20)})


def test_deferring_unloads_the_module(project, skim):
    user = "import heavy\ndef test_it(): assert heavy.VALUE\n"
    project.write(heavy=SLOW, needed=SLOW, test_a=user, test_b=user)
    project.write(
        test_c="import needed\ndef test_it(): assert needed.VALUE", test_d="import needed\nX = needed.VALUE"
    )
    before = project.plain()

    (command,) = changes(skim("profile", "--json").json, "defer")
    deferred = skim(*shlex.split(command)[1:])

    assert command == "skim defer --write --module heavy test_a.py test_b.py"
    assert deferred.exit_code == 0
    assert skim("profile", "--forbid", "heavy").exit_code == 0
    assert project.plain().answer == before.answer


def test_a_library_that_would_bring_the_module_back_is_deferred_with_it(project, skim):
    packages = project.home / "site-packages"
    packages.mkdir()
    (packages / "engine.py").write_text(SLOW)
    (packages / "wrapper.py").write_text("import engine")
    project.env["PYTHONPATH"] = str(packages)
    project.write(test_a="import engine\nimport wrapper\ndef test_it(): engine, wrapper")

    profile = skim("profile", "--json").json

    assert changes(profile, "defer") == ["skim defer --write --module engine --module wrapper test_a.py"]
    assert profile["blame"][0]["also_imported_by"] == ["wrapper"]


def test_testpaths_are_advised_when_the_whole_root_is_searched(project, skim):
    project.write({"tests/test_a.py": TEST})
    plant_barren_tree(project, "assets")

    profile = skim("profile", "--json").json

    assert changes(profile, "folders") == ["testpaths = tests"]
    assert [(folder["path"], folder["folders"]) for folder in profile["barren_folders"]] == [("assets", 316)]


def test_norecursedirs_spares_a_namesake_with_tests(project, skim):
    project.write({"test_a.py": TEST, "tests/data/test_b.py": TEST, "build/test_unwanted.py": TEST})
    plant_barren_tree(project, "data")
    before = project.plain()

    (setting,) = changes(skim("profile", "--json").json, "folders")
    project.configure(setting)

    assert setting.endswith(" project/data")
    assert project.plain().answer == before.answer
    assert skim("profile", "--json").json["barren_folders"] == []


def test_only_an_idle_plugin_is_advised_off(project, skim):
    packages = project.home / "site-packages"
    (packages / "both-1.dist-info").mkdir(parents=True)
    (packages / "both-1.dist-info" / "METADATA").write_text("Name: both\nVersion: 1\n")
    (packages / "both-1.dist-info" / "entry_points.txt").write_text(
        "[pytest11]\nidle = idle_module\nused = used_module\n"
    )
    (packages / "idle_module.py").write_text(SLOW)
    (packages / "used_module.py").write_text(SLOW + "import pytest\n@pytest.fixture\ndef gadget(): pass\n")
    project.env["PYTHONPATH"] = str(packages)
    project.write(test_a="def test_it(gadget): pass")

    profile = skim("profile", "--json", "--", "-p", "idle", "-p", "used").json

    (entry,) = [entry for entry in profile["blame"] if entry["code"] == "idle"]
    assert changes(profile, "plugin") == ["-p no:idle"]
    assert (entry["kind"], entry["chain"][0]["where"]) == ("plugin", "idle_module.py:2")


def test_skim_is_advised_once_it_was_seen_to_help(fruit, skim):
    fruit.write(heavy=SLOW.replace("0.2", "2"), test_other="import heavy\n" + TEST)

    profile = skim("profile", "--json", "--", "-k", "peel").json

    (advice,) = [advice for advice in profile["advice"] if advice["kind"] == "skim"]
    assert "it skipped 3 files" in advice["reason"]
    assert not fruit.cache.exists()


def test_skim_is_not_advised_where_it_would_skip_nothing(project, skim):
    project.configure("skim_always = *.py")
    project.write(heavy=SLOW.replace("0.2", "0.5"), test_a="import heavy\n" + TEST, test_b=TEST)

    profile = skim("profile", "--json", "--", "-p", "skim", "-k", "test_b").json

    assert changes(profile, "skim") == []
    assert "would not help" in profile["notes"][0]
    assert "imported 2 of 2 test files" in profile["notes"][0]


def test_skim_is_not_tried_where_a_conftest_takes_the_time(project, skim):
    project.write(heavy=SLOW, conftest="import heavy", test_a="import heavy\n" + TEST, test_b=TEST)

    result = skim("profile", "--json", "--", "-k", "test_b")

    assert (changes(result.json, "skim"), result.json["notes"], result.err) == ([], [], "")


def test_folder_advice_keeps_what_only_this_run_ignores(project, skim):
    project.write(
        {"tests/test_a.py": TEST, "slow/test_b.py": TEST, "db/test_c_db.py": TEST, "build/x.py": ""}
    )
    plant_barren_tree(project, "assets")
    before = project.plain()

    profile = skim("profile", "--json", "--", "--ignore=slow", "--ignore-glob=*_db.py").json
    (setting,) = changes(profile, "folders")
    project.configure(setting)

    assert setting == "testpaths = db slow tests"
    assert project.plain().answer == before.answer
