import pytest

from pytest_skim import cli


@pytest.mark.parametrize("command", ["audit", "receipts", "run"])
def test_help_prints_for_a_command_that_takes_a_percentage(command, capsys):
    with pytest.raises(SystemExit) as ended:
        cli.main([command, "--help"])
    assert ended.value.code == 0
    assert f"skim {command}" in capsys.readouterr().out
