"""`--skim-shard`, and `skim receipts` over shards."""

import json
import shutil

import pytest
from dividing import (
    COUNTING,
    FOCUSING,
    NOTED,
    check_receipts,
    codes,
    in_any_order,
    many_tests,
    note_imports,
    run_shards,
    together,
)
from guarding import receipt, skim

FILES = ["test_a", "test_b", "test_c", "test_d"]
YAML = """
import pytest
class Line(pytest.Item):
    def runtest(self): pass
class Lines(pytest.File):
    def collect(self):
        print("reading", self.path.name)
        return [Line.from_parent(self, name=word) for word in self.path.read_text().split()]
def pytest_collect_file(parent, file_path):
    if file_path.suffix == ".yaml": return Lines.from_parent(parent, path=file_path)
"""


@pytest.fixture
def imports(project):
    project.write(**dict.fromkeys(FILES, NOTED + many_tests(3)))
    return note_imports(project)


@pytest.mark.parametrize(
    "arguments", [[], [f"{name}.py" for name in FILES], [f"{name}.py::test_1" for name in FILES]]
)
def test_each_file_is_imported_by_one_shard(project, imports, arguments):
    shards = run_shards(project, 2, *arguments)

    assert imports() == dict.fromkeys(FILES, 1)
    assert len(shards[0].ran) == len(shards[1].ran)
    assert together(shards) == in_any_order(project.plain(*arguments))
    assert check_receipts(project)["shards"] == {"shards": 2, "files": 4, "tests": len(together(shards)[1])}


def test_doctests_and_other_kinds_of_file_are_divided_before_they_are_read(project):
    project.write(
        {f"cases{n}.yaml": "one two" for n in range(6)} | {"test_notes.txt": ">>> 1\n1\n"}, conftest=YAML
    )
    project.write(**{f"module{n}": '"""\n>>> 1\n1\n"""' for n in range(4)})

    shards = run_shards(project, 2, "--doctest-modules", "-s")

    assert together(shards) == in_any_order(project.plain("--doctest-modules"))
    assert sum(shard.output.count("reading") for shard in shards) == 6
    assert shards[0].imported & shards[1].imported == {"conftest.py"}


def test_a_large_file_is_split_even_if_its_order_and_ids_vary(project):
    cases = "import pytest\n@pytest.mark.parametrize('x', {*'abcdefghijkl', object()}, ids=repr)\ndef test_x(x): pass"
    project.write(test_large=cases)

    for number in (1, 2, 3):
        project.skim(
            f"--skim-shard={number}/3", f"--skim-receipt={number}.json", env={"PYTHONHASHSEED": str(number)}
        )

    assert sorted(len(receipt(project, f"{n}.json")["tests"]) for n in (1, 2, 3)) == [4, 4, 5]
    assert check_receipts(project)["ok"]
    assert codes(check_receipts(project, "1.json", "2.json")) == ["not-run", "shard-missing"]


def test_cases_with_positional_ids_stay_in_one_shard(project):
    cases = "{(letter,) for letter in 'abcdef'}"
    project.write(test_large=f"import pytest\n@pytest.mark.parametrize('c', {cases})\ndef test_x(c): pass")

    assert sorted(shard.ran for shard in run_shards(project, 2)) == [[], project.plain().ran]


def test_a_cache_changes_nothing_and_a_shard_leaves_whole_records(project):
    project.write(test_large=many_tests(60), test_small=many_tests(1), test_none="")
    cold = project.skim("--skim-shard=1/2", "-k", "test_1")

    project.agree("-k", "test_59 or test_58")
    warm = project.skim("--skim-shard=1/2", "-k", "test_1")

    assert cold.answer == warm.answer
    assert 0 < len(cold.ran) < 11


def test_last_failed_gives_each_machine_its_own_failures_back(project):
    project.write(test_large=many_tests(6, "assert 0") + "def test_good(): pass")
    for number in (1, 2):
        arguments = f"--skim-shard={number}/2", "-o", f"cache_dir=cache{number}"

        first = project.skim(*arguments)
        again = project.skim(*arguments, "--lf", f"--skim-receipt={number}.json")

        assert again.ran == [test for test in first.ran if test.endswith("failed")] != []
    assert "plans-differ" in codes(check_receipts(project))


@pytest.mark.parametrize("narrower", [["--lf"], ["-o", "python_functions=test_0"], ["test_b.py::test_0"]])
def test_receipts_notice_a_shard_that_selects_in_another_way(project, imports, narrower):
    files = [f"{name}.py" for name in FILES]
    others = [file for file in files if not narrower[0].startswith(file)]
    project.skim("--skim-shard=1/2", "--skim-receipt=1.json", *files)
    project.skim("--skim-shard=2/2", "--skim-receipt=2.json", *others, *narrower)

    assert codes(check_receipts(project)) == ["plans-differ"]


@pytest.mark.parametrize(
    "hook",
    [
        COUNTING,
        FOCUSING,
        "def pytest_collection_finish(session): del session.items[4:]",
        "WORD = 'test_b'" + FOCUSING.replace('"test_b"', "WORD"),
        "import itertools\nTURNS = itertools.count()\ndef pytest_itemcollected(item): next(TURNS) % 5 or item.add_marker('skip')",
    ],
    ids=["counting", "focusing", "finishing", "constant", "each test"],
)
def test_a_hook_that_judges_tests_by_each_other_sees_them_all(project, imports, hook):
    project.write(conftest=hook)

    assert together(run_shards(project, 2)) == in_any_order(project.plain())
    assert check_receipts(project)["ok"]


def test_a_counting_hook_sees_the_tests_that_are_not_selected(project, imports):
    project.write(conftest=COUNTING)
    project.skim()

    project.agree("-k", "test_b")


def test_the_exit_code_that_a_test_asks_for_stands(project):
    project.write(
        test_a="import pytest\ndef test_it(): pytest.exit('stop', returncode=5)", test_b=many_tests(1)
    )

    assert together(run_shards(project, 2))[0] == project.plain().exit_code == 5


def test_namesakes_outside_the_rootdir_are_two_tests(project):
    project.write({"elsewhere/empty": ""}, test_a=many_tests(1), test_b=many_tests(1))

    run_shards(project, 2, "--rootdir=elsewhere", "test_a.py", "test_b.py")

    assert "2 tests of 2 files" in skim(project, "receipts", "1.json", "2.json").output


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_collection_modifyitems(items):\n    items[:] = items[:7]",
        "import cutter\ndef pytest_collection_modifyitems(items):\n    cutter.cut(items)",
    ],
)
def test_under_a_hook_that_cuts_by_position_all_is_collected_and_then_divided(project, imports, hook):
    project.write({"z/conftest.py": hook, "z/cutter.py": "def cut(items): del items[1::3]"})

    shards = run_shards(project, 2)

    assert together(shards) == in_any_order(project.plain())
    assert [shard.restarted for shard in shards] == [True, False]  # they share a cache
    assert check_receipts(project)["ok"]


def test_a_cut_that_no_option_asks_for_costs_nothing(project, imports):
    hook = "def pytest_addoption(parser): parser.addoption('--first')\ndef pytest_collection_modifyitems(config, items):\n"
    project.write(
        conftest=hook + "    n = config.getoption('--first')\n    if not n: return\n    del items[int(n):]"
    )

    project.skim("--skim-shard=1/2")

    assert len(imports()) == 2


def test_every_shard_imports_a_file_whose_helper_sets_a_variable(project):
    project.write(
        settings="import os\ndef apply(): os.environ['COLOUR'] = 'red'",
        helper="import settings\nsettings.apply()",
        test_a="import helper\ndef test_a(): pass" + " " * 30,
        test_b="import os\ndef test_b(): assert os.environ['COLOUR']",
    )

    assert together(run_shards(project, 2)) == in_any_order(project.plain())


def test_every_shard_imports_a_file_that_fills_a_registry(project):
    project.write(
        kinds="ALL = [int]\nregister_kind = ALL.append",
        test_a="from kinds import register_kind\n@register_kind\nclass Own: pass\ndef test_a(): pass",
        test_b="import kinds, pytest\n@pytest.mark.parametrize('kind', kinds.ALL)\ndef test_b(kind): pass",
    )

    assert together(run_shards(project, 2)) == in_any_order(project.plain())


def test_a_helper_that_fills_a_registry_costs_no_restart(project):
    project.write(
        kinds="ALL = [int]\nregister_kind = ALL.append",
        own="from kinds import register_kind\n@register_kind\nclass Own: pass",
        test_a="import own\ndef test_a(): pass",
        test_b="import kinds, pytest\n@pytest.mark.parametrize('kind', kinds.ALL)\ndef test_b(kind): pass",
    )
    shards = run_shards(project, 2)

    assert together(shards) == in_any_order(project.plain())
    assert not any(shard.restarted for shard in shards)


def test_an_empty_shard_passes_and_says_so_but_an_empty_suite_does_not(project):
    assert project.skim("--skim-shard=2/2").exit_code == 5
    project.write(test_one=many_tests(1))

    shards = run_shards(project, 2)

    assert together(shards) == (0, ["test_one.py::test_0 passed"])
    assert ["the shard is empty" in shard.output for shard in shards] == [not shard.ran for shard in shards]
    assert check_receipts(project)["ok"]


def test_receipts_fail_when_no_shard_selected_anything(project, imports):
    assert together(run_shards(project, 2, "-k", "absent")) == (0, [])
    assert codes(check_receipts(project)) == ["nothing-selected"]


def test_the_floor_applies_to_the_total(project, imports):
    assert together(run_shards(project, 2, "--skim-floor=13"))[0] == 0

    assert codes(check_receipts(project)) == ["below-floor"]
    assert check_receipts(project, "1.json", "2.json", "--floor=12")["ok"]


def test_receipts_name_what_is_missing_doubled_or_planned_differently(project, imports):
    run_shards(project, 2)
    shutil.copy(project.root / "1.json", project.root / "copy.json")
    project.write(
        {"other": json.dumps({f"{name}.py::test_0": 1 + (name == "test_b") / 10 for name in FILES})}
    )
    project.skim("--skim-shard=2/2", "--skim-receipt=odd.json", "--skim-durations=other")
    project.skim("--skim-shard=2/2", "--skim-receipt=narrow.json", "-k", "test_0")

    missing, odd = check_receipts(project, "1.json"), check_receipts(project, "1.json", "odd.json")

    assert codes(missing) == ["not-run", "shard-missing"]
    assert missing["findings"][1]["hides"] == ["test_b.py", "test_d.py"]
    assert codes(odd) == ["not-run", "plans-differ", "ran-twice"]
    assert codes(check_receipts(project, "1.json", "narrow.json")) == ["plans-differ"]
    assert codes(check_receipts(project, "1.json", "2.json", "copy.json")) == ["ran-twice", "shard-doubled"]


def test_durations_from_receipts_are_merged_and_balance_the_next_run(project, imports):
    project.write(test_d="import time\ntime.sleep(1)\ndef test_0(): pass")
    old = {
        "format": "skim-durations",
        "version": 1,
        "imports": {},
        "tests": {"test_a.py::gone": 9, "other.py::t": 9},
    }
    run_shards(project, 2)
    project.write({".skim_durations": json.dumps(old)})

    for name in (".skim_durations", ".test_durations"):
        assert skim(project, "receipts", "1.json", "2.json", "--save-durations", name).exit_code == 0

    saved = receipt(project, ".skim_durations")
    assert saved["imports"]["test_d.py"] >= 1
    assert saved["tests"].keys() == {*receipt(project, ".test_durations"), "other.py::t"}
    assert project.skim("--skim-shard=1/2").ran == ["test_d.py::test_0 passed"]


@pytest.mark.parametrize("workers", [["-n", "2"], ["-n", "2", "--skim-dist"]])
def test_shards_work_under_xdist(project, imports, workers):
    project.use("pytest-xdist")
    project.write(test_large=many_tests(250))

    shards = run_shards(project, 2, *workers)

    assert together(shards) == in_any_order(project.plain())
    assert check_receipts(project)["shards"] == {"shards": 2, "files": 5, "tests": 262}
    assert receipt(project, "1.json")["shard"]["left_to_others"]
    assert "test_large.py" in receipt(project, "1.json")["import_seconds"]


def test_skim_list_previews_a_shard(project, imports):
    listed = project.python("-m", "pytest_skim", "list", "--skim-shard=2/2")

    assert listed.output.split() == [test.split()[0] for test in project.skim("--skim-shard=2/2").ran]


def test_missing_durations_are_a_usage_error(project, imports):
    result = project.skim("--skim-shard=1/2", "--skim-durations=absent")

    assert (result.exit_code, result.ran) == (4, [])
    assert "cannot read" in result.output and "Traceback" not in result.output


ADD = "ALL = ['old']\ndef add(kind): ALL.append(kind)\n"
DETOURS = {
    "metaclass": (
        "ALL = []\nclass Meta(type):\n    def __init__(cls, name, *_): ALL.append(name)\nclass Base(metaclass=Meta): pass",
        "import kinds\nclass Own(kinds.Base): pass",
    ),
    "subclass": (
        "ALL = []\nclass Base:\n    def __init_subclass__(cls): ALL.append(cls.__name__)\nclass Mid(Base): pass",
        "from kinds import Mid\nclass Own(Mid): pass",
    ),
    "variable": (
        "ALL = ('old',)\ndef add(kind):\n    global ALL\n    ALL += (kind,)",
        "from kinds import add\nadd('own')",
    ),
    "alias": (ADD, "from api import plug\nplug('own')"),
    "wrapper": (ADD, "import api\napi.install('own')"),
    "by name": (ADD, "import importlib\nimportlib.import_module('ex' + 'tra')"),
}


@pytest.mark.parametrize("way", DETOURS)
def test_a_shard_without_records_finds_what_fills_its_registry_by_a_detour(project, way):
    kinds, own = DETOURS[way]
    project.write(
        kinds=kinds,
        own=own,
        api="from kinds import add as plug\ndef install(kind): plug(kind)",
        extra="import kinds\nkinds.add('extra')",
        test_a="import own\ndef test_a(): pass" + " " * 60,
        test_b="import kinds, pytest\n@pytest.mark.parametrize('kind', kinds.ALL)\ndef test_b(kind): pass",
    )

    assert together(run_shards(project, 2)) == in_any_order(project.plain())


@pytest.mark.parametrize("arguments", [[], ["-k", "test"]], ids=["plain", "recording"])
def test_a_shard_without_records_finds_a_model_of_another_shards_file(project, arguments):
    project.use("pytest-django")
    project.configure("DJANGO_SETTINGS_MODULE = settings", "pythonpath = .")
    model = "from django.db import models\nclass {}(models.Model):\n    class Meta: app_label = 'shop'\n"
    project.write(
        {"shop/__init__.py": "", "shop/models.py": model.format("Order")},
        settings="INSTALLED_APPS = ['shop']",
        test_a=model.format("Line") + "def test_a(): pass",
        test_b="import pytest\nfrom django.apps import apps\n"
        "@pytest.mark.parametrize('model', apps.get_models())\ndef test_b(model): pass",
    )

    shards = [
        project.skim(f"--skim-shard={n}/2", *arguments, env={"SKIM_CACHE_DIR": f"../cache{n}"}) for n in "12"
    ]

    assert together(shards) == in_any_order(project.plain())


@pytest.mark.parametrize("edited", ["test_a", "own"])
@pytest.mark.parametrize("addition", ["class Own(kinds.Base): pass", "kinds.add('own')"])
@pytest.mark.parametrize("cache", ["whole", "its own"])
@pytest.mark.sampled
def test_a_shard_with_records_finds_what_an_edit_elsewhere_adds(project, edited, addition, cache):
    sources = {"own": "import kinds\n", "test_a": "import kinds, own\ndef test_a(): pass\n"}
    project.write(
        kinds="ALL = [int]\nclass Base: pass\ndef add(kind): ALL.append(kind)",
        test_b="import kinds, pytest\n"
        "@pytest.mark.parametrize('kind', kinds.ALL + kinds.Base.__subclasses__())\ndef test_b(kind): pass",
        **sources,
    )
    caches = {n: {"SKIM_CACHE_DIR": f"../cache{n}"} for n in "12"}
    for n, env in caches.items():
        project.skim("-k", "test", *([] if cache == "whole" else [f"--skim-shard={n}/2"]), env=env)
    project.write(**{edited: sources[edited] + addition})

    shards = [project.skim(f"--skim-shard={n}/2", env=env) for n, env in caches.items()]

    assert together(shards) == in_any_order(project.plain())
