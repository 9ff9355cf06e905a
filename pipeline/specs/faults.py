"""What is wrong with a spec, field by field."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import ErrorDetails, ValidationError

Path = tuple[str | int, ...]

_KEY = re.compile(r"[-._/a-zA-Z0-9]{1,253}")
_WORDING = {
    "missing": "required; add it",
    "extra_forbidden": "no such field; mend its spelling or remove it",
    "model_type": "must be a mapping",
    "dict_type": "must be a mapping",
    "list_type": "must be a list",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "too_short": "must list at least {min_length}",
    "too_long": "must list at most {max_length}",
}


class Fault(NamedTuple):
    path: Path
    message: str  # what to do about it; never a value that may be a credential

    def __str__(self) -> str:
        return f"{field_name(self.path)}: {self.message}" if self.path else self.message


def field_name(path: Path) -> str:
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{_key(part)}" for part in path)
    return name.removeprefix(".")


def _key(key: str) -> str:
    """After a slip in the YAML, a part of a password may pass for a key."""
    return key if _KEY.fullmatch(key) else "<not a name>"


def faults_of(error: ValidationError, under: Path) -> list[Fault]:
    return [Fault((*under, *detail["loc"]), _word(detail)) for detail in error.errors()]


def _word(detail: ErrorDetails) -> str:
    if wording := _WORDING.get(detail["type"]):
        return wording.format_map(detail.get("ctx", {}))
    return re.sub(r"^(Input|String) should ", "must ", detail["msg"].removeprefix("Value error, "))


def one_line(faults: Iterable[Fault]) -> str:
    return "; ".join(map(str, faults))


def describe(error: ValidationError, under: str) -> str:
    """One line that names each wrong field and what it should be."""
    return one_line(faults_of(error, (under,)))
