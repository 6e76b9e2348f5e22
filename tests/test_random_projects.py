"""Seeded random projects, edits and selections: skim must answer as plain pytest does."""

import json
import random

import pytest

WORDS = ["amber", "birch", "cedar", "delta", "ember"]
FOLDERS = ["", "north/", "north/deep/", "south/"]
HEAD = "import functools, json, os, pathlib, unittest\nimport pytest\nimport catalogue, contracts\n"
# {n} is unique in the file; {a} and {b} are words.
PIECES = [
    "def test_{a}_{n}(): pass",
    "def test_{a}_{n}(): assert False",
    "@pytest.mark.{a}\ndef test_marked_{n}(): pass",
    "@pytest.mark.parametrize('x', ['{a}', pytest.param('y', marks=pytest.mark.{b})])\ndef test_literal_{n}(x): pass",
    "@pytest.mark.parametrize('x', catalogue.CONSTANT)\ndef test_constant_{n}(x): pass",
    "@pytest.mark.parametrize('x', catalogue.computed())\ndef test_computed_{n}(x): pass",
    "@pytest.mark.parametrize('x', catalogue.from_disk())\ndef test_disk_{n}(x): pass",
    "@pytest.mark.parametrize('x', [os.getenv('FLAVOUR', 'none')])\ndef test_variable_{n}(x): pass",
    "@pytest.mark.parametrize('x', [n for n in dir(catalogue) if len(n) == 5 and n != 'json'])\ndef test_listed_{n}(x): pass",
    "def test_fixture_{n}(material): pass",
    "class Test{n}(contracts.Contract): pass",
    "class Case{n}(unittest.TestCase):\n    def test_{a}(self): pass",
    "from contracts import check as test_{a}_{n}",
    "globals()['test_' + catalogue.CONSTANT[0] + '_{n}'] = lambda: None",
    "if catalogue.CONSTANT[0] == '{a}':\n    def test_gated_{n}(): pass",
    "@contracts.labelled\ndef test_labelled_{n}(): pass",
    "pytest.importorskip('optional')",
    "LIMIT_{n} = {n}",
    "def helper_{n}(): return '{a}'",
]


class Mutator:
    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.files = []
        self.catalogue = {
            "constant": "amber",
            "body": "birch",
            "unused": "cedar",
            "added": "delta",
            "docstring": "ember",
        }
        project.configure("pythonpath = .", "markers =", *(f"  {word}" for word in WORDS))
        project.write(conftest=self.conftest(), contracts=self.contracts())
        for edit in (self.edit_catalogue, self.edit_data, *[self.add_file] * 6):
            edit()

    def word(self):
        return self.random.choice(WORDS)

    def conftest(self):
        scope = self.random.choice(["function", "function", "module", "session"])
        text = f"import pytest\n@pytest.fixture(params=['{self.word()}', 'z'], scope='{scope}')\ndef material(request): pass\n"
        if self.random.random() < 0.3:
            text += "def pytest_collection_modifyitems(items):\n    for item in items:\n"
            text += f"        if '{self.word()}' in item.name: item.add_marker('{self.word()}')\n"
        elif self.random.random() < 0.2:
            text += f"def pytest_collection_modifyitems(items): items.sort(key=lambda i: '{self.word()}' in i.name)\n"
        return text

    def contracts(self):
        return (
            f"import pytest\ndef check(): pass\nclass Contract:\n    def test_{self.word()}(self): pass\n"
            f"labelled = pytest.mark.{self.word()}\n"
        )

    def source(self):
        pieces = self.random.choices(PIECES, k=self.random.randint(0, 3))
        lines = [piece.format(n=n, a=self.word(), b=self.word()) for n, piece in enumerate(pieces)]
        return HEAD + "\n".join(lines) + "\n"

    def add_file(self):
        self.files.append(f"{self.random.choice(FOLDERS)}test_file{len(self.files)}.py")
        self.project.write({self.files[-1]: self.source()})

    def edit_file(self):
        self.project.write({self.random.choice(self.files): self.source()})

    def edit_catalogue(self):
        """A constant, a function, a docstring, a body that runs at import, or one that does not."""
        self.catalogue[self.random.choice(list(self.catalogue))] = self.word()
        self.project.write(
            catalogue="""
            import functools, json, pathlib
            CONSTANT = ['{constant}']
            def computed():
                return ['{body}']
            def unused():
                return ['{unused}']
            def {added}():
                "About {docstring}."
            @functools.cache
            def from_disk():
                return json.loads(pathlib.Path(__file__).with_name('data.json').read_text())
            """.format(**self.catalogue)
        )

    def edit_data(self):
        self.project.write({"data.json": json.dumps([self.word()])})

    def edit_contracts(self):
        self.project.write(contracts=self.contracts())

    def edit_conftest(self):
        self.project.write({f"{self.random.choice(FOLDERS[:2])}conftest.py": self.conftest()})

    def edit_environment(self):
        self.project.env["FLAVOUR"] = self.word()

    def toggle_optional(self):
        path = self.project.root / "optional.py"
        path.unlink() if path.exists() else path.touch()

    def edit(self):
        edits = [self.add_file, self.edit_file, self.edit_data, self.edit_contracts, self.edit_conftest]
        self.random.choice(
            [*edits, self.edit_environment, self.toggle_optional, *[self.edit_catalogue] * 3]
        )()

    def selection(self):
        a, b = self.word(), self.word()
        return self.random.choice(
            [
                *[["-k", a]] * 3,
                ["-k", f"{a} and not {b}"],
                ["-k", f"north or {a}"],
                ["-m", a],
                ["-m", f"not {a}", "-k", b],
                ["--deselect", self.random.choice(self.files)],
                [self.random.choice(self.files).split("/")[0], "-k", a],
                [],
            ]
        )


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(2, 60))]
)
def test_same_answer_through_edits(project, seed):
    mutator = Mutator(project, seed)
    project.skim()
    skipped_something = False

    for _ in range(8):
        mutator.edit()
        selection = mutator.selection()
        expected, result = project.plain(*selection), project.skim(*selection)
        # pytest groups the users of a session fixture's parameter among the files that are imported.
        arranged = sorted if "'session'" in (project.root / "conftest.py").read_text() else list
        assert result.exit_code == expected.exit_code, result.output
        assert arranged(result.ran) == arranged(expected.ran), result.output
        skipped_something |= not result.imported.issuperset(mutator.files)

    assert skipped_something


@pytest.mark.parametrize(
    "seed", [100, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(101, 150))]
)
def test_same_list_through_edits(project, seed):
    mutator = Mutator(project, seed)
    project.skim_list()

    for _ in range(6):
        mutator.edit()
        project.lists_alike(*mutator.selection())
    assert not project.skim_list().test_files or not project.lists_alike().test_files
