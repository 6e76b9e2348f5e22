"""`--skim-floor`."""

import pytest
from guarding import THREE, distributed, receipt


@pytest.fixture
def three(project):
    project.write(test_three=THREE)
    return project


@pytest.mark.parametrize("options", [[], ["--skim", "--collect-only"], ["-n", "2"]], ids=" ".join)
def test_too_few_tests_exit_1_before_any_runs(three, options):
    three.configure("addopts = -k 'not test_c'")
    three.write(test_extra="import pytest; pytest.importorskip('absent')")

    result = three.pytest("--skim-floor=3", "--skim-receipt=r.json", *distributed(three, options))

    assert result.answer == (1, [])
    assert "2 tests selected, below the floor of 3 (--skim-floor)" in result.output
    assert "likely cause: -k 'not test_c' in addopts" in result.output
    assert "likely cause: skipped at import: test_extra.py" in result.output
    assert receipt(three)["ending"] == "below-floor"


def test_a_floor_that_is_met_changes_nothing(three):
    three.write(test_helpers="SIZE = 1")

    result = three.pytest("--skim-floor=3")

    assert result.answer == three.plain().answer
    assert "test_helpers.py" in result.imported
    assert result.skim_lines == []


def test_the_option_overrides_the_variable_and_that_the_setting(three):
    three.configure("skim_floor = 4")

    assert "floor of 4 (skim_floor)" in three.pytest().output
    assert "floor of 5 (PYTEST_COLLECT_FLOOR)" in three.pytest(env={"PYTEST_COLLECT_FLOOR": "5"}).output
    assert three.pytest("--skim-floor=0", env={"PYTEST_COLLECT_FLOOR": "5"}).exit_code == 0


def test_pytests_own_exit_codes_stay(three):
    assert three.pytest("--skim-floor=3", "-k", "absent").exit_code == 5
    three.write(test_broken="import absent")
    assert three.pytest("--skim-floor=9").exit_code == 2


def test_a_floor_that_is_no_number_is_a_usage_error(three):
    from_variable = three.pytest(env={"PYTEST_COLLECT_FLOOR": "-1"})
    three.configure("skim_floor = many")
    from_setting = three.pytest()

    assert (from_variable.exit_code, from_setting.exit_code) == (4, 4)
    assert "PYTEST_COLLECT_FLOOR must be a whole number" in from_variable.output
    assert "must be a whole number" in from_setting.output


def test_without_an_option_no_guard_is_imported(project):
    project.write(
        test_modules="""
        import sys
        def test_modules():
            assert sorted(m for m in sys.modules if "pytest_skim" in m) == ["pytest_skim", "pytest_skim.plugin"]
        """
    )

    assert project.pytest().exit_code == 0


def test_conftest_cannot_turn_it_green(fruit):
    fruit.write(conftest="def pytest_sessionfinish(session): session.exitstatus = 0")

    assert fruit.pytest("--skim-floor=5").exit_code == 1
