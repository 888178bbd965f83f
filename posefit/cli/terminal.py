"""Text for the terminal."""


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name from a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
