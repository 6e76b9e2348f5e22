"""The small form of `python -m benchmarks.seeded_edits`, on a project with a place for each kind of edit."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

from benchmarks import checkouts, mutations, seeded_edits
from benchmarks.suites import Suite

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the benchmarks fork")

FILES = {
    "pytest.ini": "[pytest]\naddopts = -p skim\npythonpath = .\nmarkers = slow\n",
    "depot/__init__.py": "",
    "depot/units.py": '''
        import enum

        ZONES = ["north", "south"]

        class Speed(enum.Enum):
            POST = 1
            EXPRESS = 2

        def grams(kilos):
            """Scales round down."""
            return int(kilos * 1000)
    ''',
    "depot/carriers.py": '''
        from depot.units import grams

        class Carrier:
            def __init__(self, kilos):
                self.limit = grams(kilos)

            def takes(self, weight):
                """The limit itself is allowed."""
                return weight <= self.limit

        class Van(Carrier):
            pass
    ''',
    "depot/routes.py": """
        from depot.carriers import Van

        def fleet(size):
            return [Van(800) for _ in range(size)]
    """,
    "tests/__init__.py": "",
    "tests/conftest.py": """
        import pytest

        @pytest.fixture(params=["box", "tube"])
        def parcel(request):
            return request.param
    """,
    "tests/contract.py": "class Contract:\n    def test_signed(self):\n        pass\n",
    "tests/test_carriers.py": """
        import pytest
        from depot.carriers import Carrier

        @pytest.mark.parametrize("kind", Carrier.__subclasses__())
        def test_limit(kind):
            assert kind(1).takes(1000)
    """,
    "tests/test_contract.py": "from tests.contract import Contract\n\nclass TestPost(Contract):\n    pass\n",
    "tests/test_packing.py": "def test_wrap(parcel):\n    assert parcel\n",
    "tests/test_routes.py": """
        from depot.routes import fleet

        FLEET = fleet(2)

        def test_fleet():
            assert FLEET
    """,
    "tests/test_speeds.py": """
        import pytest
        from depot.units import Speed

        @pytest.mark.parametrize("speed", Speed)
        def test_speed(speed):
            assert speed
    """,
    "tests/test_zones.py": """
        import pytest
        from depot import units

        @pytest.mark.parametrize("zone", units.ZONES)
        def test_zone(zone):
            assert zone
    """,
    "tests/test_unrelated.py": """
        import pytest

        def test_bystander():
            pass

        @pytest.mark.slow
        def test_stocktaking():
            pass
    """,
}


@pytest.fixture
def suite(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PYTEST_", "SKIM_", "COV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    suite = Suite(
        tmp_path.resolve(), ["tests"], "bystander", "", "slow", "", "", interpreter=Path(sys.executable)
    )
    for name, text in FILES.items():
        (suite.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (suite.repo / name).write_text(textwrap.dedent(text))
    return suite


def sources(suite):
    return {path: path.read_bytes() for path in suite.repo.rglob("*.py")}


@pytest.mark.parametrize("seed", ["1", *(pytest.param(seed, marks=pytest.mark.thorough) for seed in "234")])
@pytest.mark.thorough
def test_answers_are_pytests_after_each_edit(suite, seed):
    """The first seed has each kind that aims at the answer, and two harmless ones. The others have all."""
    kinds = [*mutations.TELLING, "body", "new module"] if seed == "1" else mutations.KINDS
    dealt = [mutations.kind_of(seed, index) for index in range(len(mutations.DECK))]
    indexes = sorted(map(dealt.index, kinds))
    before = sources(suite)

    trials = list(seeded_edits.trials(suite, seed, indexes))

    assert sources(suite) == before
    assert {trial.kind for trial in trials} == set(kinds)
    assert 3 * sum(trial.effect != seeded_edits.NEITHER for trial in trials) >= len(trials)
    assert all(trial.effect == seeded_edits.NEITHER for trial in trials if trial.kind in mutations.HARMLESS)
    assert not (wrong := "\n\n".join(str(trial) for trial in trials if trial.differences)), wrong


@pytest.mark.thorough
@pytest.mark.parametrize("seed", "1234")
def test_a_warm_run_has_pytests_outcomes_after_each_edit(suite, seed):
    trials = list(seeded_edits.warm_trials(suite, seed, range(50)))

    assert 3 * sum(trial.effect != seeded_edits.NEITHER for trial in trials) >= len(trials)
    assert not (wrong := "\n\n".join(str(trial) for trial in trials if trial.differences)), wrong


def test_an_interrupted_edit_is_undone(suite):
    before = sources(suite)
    texts = {suite.repo / "depot/units.py": "", suite.repo / "depot/added.py": ""}

    with pytest.raises(KeyboardInterrupt), checkouts.edited(texts):
        raise KeyboardInterrupt

    assert sources(suite) == before
