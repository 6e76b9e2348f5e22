import sys

from pytest_skim.cli import main

sys.exit(main())
