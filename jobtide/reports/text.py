"""Users' text on a terminal."""


def printable(value: object) -> str:
    """With nothing in it that could steer the terminal."""
    text = str(value)
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
