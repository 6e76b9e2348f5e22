__version__ = "1.1"


def export_formats():
    newest = int(__version__.split(".")[1])
    return [f"format{minor}" for minor in range(newest + 1)]
