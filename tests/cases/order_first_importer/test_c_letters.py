import importlib


def test_letter_held_back(monkeypatch):
    monkeypatch.setattr("library.post.deliver", lambda: "held")
    monkeypatch.setattr("library.reminders.remind", lambda: None)


def test_letter_sent():
    assert importlib.import_module("library.reminders").remind() == "delivered"
