"""Text for terminals."""


def printable(text: str) -> str:
    """File names and messages must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
