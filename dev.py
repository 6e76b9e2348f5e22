"""Install nox into .venv and run a session: `python dev.py demo`, `python dev.py check`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("pytest-skim needs Python 3.11 or newer")
    python = str(TOOLS / "python")
    if not any(TOOLS.glob("nox*")):
        venv.create(TOOLS.parent, with_pip=True)
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "nox", "uv"]):
            sys.exit("could not install nox and uv")
    session, *rest = sys.argv[1:] or ["check"]
    selection = ["--tags", "check"] if session == "check" else ["--session", session]
    environment = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ.get('PATH', '')}"}
    return subprocess.call([python, "-m", "nox", *selection, "--", *rest], cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main())
