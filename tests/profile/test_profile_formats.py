import json
import os
import pstats
import sys

import pytest

HOSTILE = "</script><script>window.injected=1</script>[bold red]|`x`"


@pytest.fixture
def hostile(fruit):
    fruit.write(
        heavy="import time\ntime.sleep(0.1)", test_slow=f"import heavy  # {HOSTILE}\ndef test_it(): pass"
    )
    return fruit


def test_names_stay_text_in_the_terminal_and_in_markdown(hostile, skim):
    hostile.write(test_error="raise ValueError('<b>[/]\\x1b[2J')")

    result = skim("profile", "--markdown", "out/summary.md")

    summary = (hostile.root / "out" / "summary.md").read_text()
    assert HOSTILE in result.out
    assert "ValueError: <b>[/]" in result.out
    assert "\x1b" not in result.out + summary
    assert "| `test_slow.py:1` | `` import heavy  # " + HOSTILE.replace("|", "\\|") + " `` |" in summary
    assert r"ValueError: \<b\>\[/\]" in summary


def test_the_page_works_in_chromium(hostile, skim, chromium):
    from playwright.sync_api import sync_playwright

    skim("profile", "--rounds", "1", "--save", "main")
    module = "<img src=x onerror=injected=1>" if os.name == "posix" else "odd"
    hostile.write({f"{module}.py": "import time; time.sleep(0.1)"}, test_odd=f"__import__({module!r})")
    skim("profile", "--rounds", "1", "--compare-fail", "modules:0", "--html", "page.html")
    address = (hostile.root / "page.html").as_uri()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, faults, requests = browser.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)

        assert HOSTILE in page.inner_text("#blame")
        assert f"test_odd.py:1 brought in {module}" in page.inner_text("#differences")
        assert page.locator("#timeline rect").count() > 3
        assert page.locator("#growth polyline").first.is_visible()

        names, heading = page.locator("#files td:first-child"), page.locator("#files th").first
        heading.click()
        ascending = names.all_inner_texts()
        heading.click()
        assert ascending == sorted(ascending) == names.all_inner_texts()[::-1]
        page.locator("#files th", has_text="selected").click()
        assert page.locator("#files td:last-child").all_inner_texts() == ["1", "1", "1", "0", "0"]

        box, whole = (
            page.locator("#tree").get_by_text(module, exact=True),
            page.locator("#tree").bounding_box(),
        )
        assert box.bounding_box()["width"] < whole["width"] - 1
        box.click()
        assert box.bounding_box()["width"] == pytest.approx(whole["width"], abs=1)
        assert "imported at test_odd.py:1" in page.inner_text("#tree-caption")
        page.locator("#tree").get_by_text("all imports").click()
        assert box.bounding_box()["width"] < whole["width"] - 1

        assert page.evaluate("window.injected") is None
    assert (faults, requests) == ([], [address])


def test_other_tools_read_the_exports(fruit, skim):
    result = skim("profile", "--benchmark-json", "b.json", "--pstats", "p.pstats", "--json", "full.json")

    table = fruit.python("-m", "pytest_benchmark", "compare", "b.json")
    assert (result.exit_code, table.exit_code) == (0, 0)
    assert "pytest start-up" in table.output
    assert any(
        path.endswith("test_apple.py") for path, _, _ in pstats.Stats(str(fruit.root / "p.pstats")).stats
    )
    assert skim("compare", "full.json").exit_code == 0


@pytest.mark.parametrize("name", ["flame.svg", "flame.json"])
def test_py_spy_draws_the_flame_graph(hostile, skim, name):
    result = skim("profile", "--flamegraph", name)

    if "SYS_PTRACE" in result.err:
        pytest.skip("py-spy may not attach here")
    graph = (hostile.root / name).read_text()
    assert "heavy.py" in graph
    assert "<svg" in graph if name.endswith(".svg") else "speedscope" in json.loads(graph)["$schema"]


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for py-spy is a shell script")
def test_when_py_spy_may_not_attach_the_rest_is_given(fruit, skim):
    fruit.write({"bin/py-spy": "#!/bin/sh\necho 'Permission Denied' >&2; exit 1"})
    (fruit.root / "bin" / "py-spy").chmod(0o755)
    fruit.env["PATH"] = f"{fruit.root / 'bin'}{os.pathsep}{os.environ['PATH']}"

    result = skim("profile", "--flamegraph", "flame.svg")

    assert result.exit_code == 0
    assert "Where the time goes" in result.out
    assert "no flame graph, as py-spy failed: Permission Denied (py-spy needs root" in result.err


@pytest.mark.parametrize(
    ("module", "arguments"),
    [("rich", "profile"), ("jinja2", "profile --json --html x"), ("libcst", "defer .")],
)
def test_a_missing_extra_is_named_in_one_line(skim, monkeypatch, module, arguments):
    monkeypatch.setitem(sys.modules, module, None)

    result = skim(*arguments.split())

    assert result.exit_code == 4
    assert result.err.endswith(f"needs {module}: install skim with its extra, as pytest-skim[profile]\n")
    assert result.err.count("\n") == 1


def test_json_needs_no_extra(fruit):
    without_extra = "import sys; sys.modules.update(rich=None, jinja2=None, libcst=None)"

    result = fruit.python(
        "-c", f"{without_extra}; from pytest_skim.cli import main; main(['profile', '--json'])"
    )

    assert json.loads(result.output)["version"] == 1
