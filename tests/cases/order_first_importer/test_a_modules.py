from library import branch, reminders


def test_modules():
    assert branch and reminders
