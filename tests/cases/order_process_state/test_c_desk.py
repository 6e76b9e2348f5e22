from library import desk


def test_check_in(caplog):
    desk.check_in("Emma")
    assert caplog.messages == ["returned Emma"]


def test_receipt():
    assert desk.receipt() == 32
