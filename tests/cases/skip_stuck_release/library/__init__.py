__version__ = "4.7.1"
MAJOR = int(__version__.partition(".")[0])
