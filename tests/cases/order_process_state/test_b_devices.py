import sys
import types
from unittest.mock import patch

patch.dict(sys.modules, {"thermal_printer": types.SimpleNamespace(WIDTH=32)}).start()


def test_devices():
    pass
