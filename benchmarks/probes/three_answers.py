"""Plain pytest's answers with no selection, with `-k` and with `-m`, from one collection.

The process forks before the hooks that change the list, and each copy goes on with its own selection.
The folder in THREE_ANSWERS has `question.json`, and gets `list.json`, `word.json` and `mark.json`.
Where the question has no earlier answers, it also gets `survey.json`: the code that the collection used.
"""

import inspect
import json
import os
import re
import sys
import warnings
from pathlib import Path

import pytest

FOLDER = Path(os.environ["THREE_ANSWERS"])
QUESTION = json.loads((FOLDER / "question.json").read_text())
IS_SURVEY = "before" not in QUESTION
ROOT = os.getcwd() + os.sep
called, early, answer = set(), [], {}


def note(code, offset=None):
    if code.co_flags & inspect.CO_OPTIMIZED and code.co_filename.startswith(ROOT):
        called.add((code.co_filename.removeprefix(ROOT), code.co_name, code.co_firstlineno))
    return offset is not None and sys.monitoring.DISABLE


def loaded():
    # Through `vars`, since a lazy module may import something for any attribute.
    modules = {name: vars(one) for name, one in sys.modules.copy().items() if inspect.ismodule(one)}
    files = {name: str(namespace.get("__file__")) for name, namespace in modules.items()}
    return {name: file.removeprefix(ROOT) for name, file in files.items() if file.startswith(ROOT)}


def pytest_collection():
    if not IS_SURVEY:
        return
    early.extend(loaded().values())
    if monitoring := getattr(sys, "monitoring", None):
        monitoring.use_tool_id(monitoring.PROFILER_ID, __name__)
        monitoring.register_callback(monitoring.PROFILER_ID, monitoring.events.PY_START, note)
        monitoring.set_events(monitoring.PROFILER_ID, monitoring.events.PY_START)
    else:
        sys.setprofile(lambda frame, event, _: event == "call" and note(frame.f_code))


def words_of(text):
    return [word for word in re.findall(r"\w+", text, re.ASCII) if word not in ("and", "or", "not")]


def choose_word():
    """One that selects a changed id. The harder case is an id in a file that was not edited."""
    if IS_SURVEY:
        return QUESTION["word"]
    for selection in ("list", "mark"):
        now = json.loads((FOLDER / f"{selection}.json").read_text())
        old, new = set(QUESTION["before"][selection]), set(now["ids"])
        # A word for the tests of a broken file would hand skim the file that it has to find.
        changed = new - old or (old - new if now["exit_code"] in (0, 5) else ())
        if changed:
            chosen = min(changed, key=lambda test: (test.partition("::")[0] in QUESTION["edited"], test))
            file, _, name = chosen.partition("::")
            known = "\n".join(test for test in old if test.startswith(f"{file}::")).lower()
            unseen = [word for word in words_of(name) if word.lower() not in known]
            return max(unseen or words_of(name.partition("[")[0])[-1:] or [QUESTION["word"]], key=len)
    return QUESTION["word"]


def is_copy():
    """The original waits for the copy to end."""
    with warnings.catch_warnings(action="ignore"):  # of threads, which a collection does not wait for
        child = os.fork()
    if child:
        os.waitpid(child, 0)
    return not child


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config):
    if IS_SURVEY:
        sys.setprofile(None)
        survey = {"modules": loaded(), "early": early, "called": sorted(called)}
        (FOLDER / "survey.json").write_text(json.dumps(survey))
    if is_copy():
        answer["selection"] = "list"
    elif is_copy():
        answer["selection"] = "mark"
        config.option.markexpr = QUESTION["mark"]
    else:
        answer["selection"] = "word"
        config.option.keyword = answer["word"] = choose_word()
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    try:
        return (yield)
    finally:
        if answer:
            answer["ids"] = [re.sub(r"0x[0-9a-f]{8,}", "0x", item.nodeid) for item in session.items]
            answer["exit_code"] = int(session.exitstatus)
            (FOLDER / f"{answer['selection']}.json").write_text(json.dumps(answer))
            if answer["selection"] != "word":
                os._exit(0)  # the original cleans up
