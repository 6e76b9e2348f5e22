"""Every private name of pytest, pluggy and their plugins that skim touches."""
