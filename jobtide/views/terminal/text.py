"""Users' text on a terminal."""

import re
from collections.abc import Sequence

import orjson


def printable(value: object) -> str:
    """With nothing in it that could steer the terminal."""
    text = str(value)
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def as_json(value: object) -> str:
    """With the control codes escaped that JSON lets through."""
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    return re.sub("[\x7f-\x9f]", lambda code: f"\\u{ord(code[0]):04x}", text)


def columns(rows: Sequence[Sequence[object]]) -> list[str]:
    """As kubectl prints them, one line a row, so that it can be searched and is quick to draw."""
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
