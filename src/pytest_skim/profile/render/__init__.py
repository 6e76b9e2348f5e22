"""One module for each output format. All take plain data, and only some need the extra `profile`."""
