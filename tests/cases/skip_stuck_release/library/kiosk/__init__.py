from library.kiosk._version import __version__
