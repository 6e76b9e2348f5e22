import os

os.environ["LIBRARY_BRANCH"] = "harbour"

import library.branch


def test_too_late():
    assert library.branch.NAME == "central"
