"""`--skim-verify` compares with a pytest that has no skim in it."""

import subprocess

import pytest

NOTES_THE_PLUGINS = """
    import sys
    def pytest_collection_finish(session):
        hooks = session.config.hook.pytest_load_initial_conftests.get_hookimpls()
        loaded = any(hook.function.__module__ == "pytest_skim.plugin" for hook in hooks)
        with open("../runs", "a") as file:
            print(loaded, "pytest_skim.session.run" in sys.modules, file=file)
"""


def verified(tests):
    return [f"skim: verified: {tests} tests and 0 errors, with skipping and without"]


@pytest.mark.parametrize(
    ("arguments", "settings", "env"),
    [
        (["-p", "skim", "--skim", "--skim-explain"], [], {}),
        (["-pskim", "--", "."], [], {}),
        (["-p", "pytest_skim.plugin"], [], {}),
        ([], ["addopts = -p skim --skim -k 'peel or slice'"], {}),
        ([], [], {"PYTEST_ADDOPTS": "-p skim --skim -k 'peel or slice'"}),
        (["--skim"], [], {"PYTEST_PLUGINS": "pytest_skim.plugin"}),
        (["-p", "skim", "--strict-config"], ["skim = true", "skim_always = test_pear.py"], {}),
        (["-p", "skim"], ["required_plugins = pytest-skim>=0.1"], {}),
        (["-p", "no:django", "-p", "no:asyncio"], [], {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}),
    ],
)
@pytest.mark.sampled
def test_the_baseline_has_no_skim_however_it_is_asked_for(fruit, arguments, settings, env):
    fruit.write(conftest=NOTES_THE_PLUGINS)
    fruit.configure(*settings)

    result = fruit.python("-m", "pytest", "--skim-verify", *arguments, env=env)

    assert (result.exit_code, result.skim_lines) == (0, verified(2)), result.output
    assert (fruit.home / "runs").read_text().splitlines() == ["True True", "False False"]


@pytest.mark.parametrize("choice", [[], ["--skim-name", "slice"], ["--skim-shard=1/1"]])
def test_a_test_that_the_mere_presence_of_skim_hides_is_found(fruit, choice):
    fruit.write(
        test_figs="import sys\nif 'pytest_skim.session.run' not in sys.modules:\n  def test_slice(): pass"
    )

    result = fruit.pytest("--skim-verify", *choice)

    assert result.exit_code == 1
    assert "only without skipping: test test_figs.py::test_slice" in result.output


@pytest.mark.parametrize("code", [4, 7])
def test_exit_codes_are_compared(fruit, code):
    fruit.write(
        conftest=f"""
        def pytest_sessionfinish(session):
            if not session.config.pluginmanager.has_plugin("skim"):
                session.exitstatus = {code}
        """
    )

    result = fruit.pytest("--skim-verify")

    assert result.exit_code == 1
    assert f"exit code 0 with skipping, and {code} without" in result.output


def test_the_skipping_run_uses_the_records(fruit):
    fruit.write(
        conftest="""
        import sys
        def pytest_unconfigure():
            with open("../runs", "a") as file:
                print("test_pear" in sys.modules, file=file)
        """
    )
    fruit.skim()

    assert fruit.pytest("--skim-verify", "-k", "peel").skim_lines == verified(1)
    assert (fruit.home / "runs").read_text().split() == ["True", "False", "True"]


@pytest.mark.parametrize(
    ("arguments", "tests"),
    [
        (["--skim-name", "peel"], 1),
        (["--skim-name", "nothing"], 0),
        (["-k", "nothing"], 0),
        (["--skim-floor=9"], 2),
    ],
)
def test_a_selection_is_verified(fruit, arguments, tests):
    assert fruit.pytest("--skim-verify", *arguments).skim_lines == verified(tests)


def test_each_shard_is_verified_against_its_own_part(fruit):
    lines = [fruit.pytest("--skim-verify", f"--skim-shard={index}/4").summary for index in range(1, 5)]

    assert sorted(lines) == sorted(verified(0) * 2 + verified(1) * 2)


def test_a_change_is_verified_against_the_files_that_it_reaches(fruit):
    for command in ("init -q", "add .", "-c user.name=n -c user.email=n@example.com commit -qm start"):
        subprocess.run(["git", *command.split()], cwd=fruit.root, check=True)

    assert fruit.pytest("--skim-verify", "--skim-changed=HEAD").skim_lines == verified(0)

    fruit.write(test_pear="def test_slice(): pass\ndef test_core(): pass")

    assert fruit.pytest("--skim-verify", "--skim-changed=HEAD").skim_lines == verified(2)


@pytest.mark.parametrize("arguments", [["-k", "and and"], ["absent.py"], ["--skim-shard=3/2"]])
def test_a_usage_error_cannot_be_verified(fruit, arguments):
    result = fruit.pytest("--skim-verify", *arguments)

    assert result.exit_code == 4
    assert "ERROR" in result.output
    assert result.summary == "skim: cannot verify: pytest --skim ended with exit code 4"
