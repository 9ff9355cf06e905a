"""The objects in a file of YAML or JSON, and the line that each part of them is on."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import click
import orjson
import yaml

from jobtide.errors import InputError
from jobtide.pipeline.specs.faults import Path
from jobtide.tools.manifests.dialect import LimitError, Reader, Written

FILE_BYTES_MAX = 16 * 2**20
NO_MANIFEST = "not a manifest, which has apiVersion and kind"
_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_FIXES = {
    "found character that cannot start any token": "; indent with spaces, and quote a leading @, % or `",
    "mapping values are not allowed in this context": "; check the indentation, and quote a value with ': '",
    "found undefined alias": "; quote a value that starts with *",
}


@dataclass(frozen=True, eq=False)
class Document:
    """One object. Its value may hold credentials."""

    file: str
    value: dict[str, Any] = field(repr=False)
    repeated_keys: Callable[[object], Sequence[str]] = field(repr=False)  # of any mapping in the value
    _place: tuple[int, Written] = field(repr=False)

    def line(self, path: Path) -> int:
        """Of the field or, if it is absent, of the nearest one above it."""
        return self._find(path)[0] + 1

    def as_written(self, path: Path) -> str:
        """The text of a value that was read as a number or a boolean."""
        return str(self._find(path)[1])

    def _find(self, path: Path) -> tuple[int, Written]:
        line, written = self._place
        for part in path:
            if isinstance(written, str) or part not in written:
                break
            line, written = written[part]
        return line, written


def load_objects(path: str) -> list[dict[str, Any]]:
    return [document.value for document in load_documents(path)]


def load_documents(path: str) -> list[Document]:
    """Each document that isn't empty, or each item of one that is a List. `-` is standard input."""
    name = "<stdin>" if path == "-" else click.format_filename(path)
    try:
        with click.open_file(path, "rb") as file:
            data = file.read(FILE_BYTES_MAX + 1)
        if len(data) > FILE_BYTES_MAX:
            raise InputError(f"{name}: larger than {FILE_BYTES_MAX // 2**20} MiB")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    reader, documents = Reader(_join_surrogates(data)), []
    with _in_one_line(name, "YAML"):
        for root, line, written in reader.documents():
            found = [(root, (line, written))]
            match root, written:
                case {"kind": str(kind), "items": list(items)}, {"items": (_, dict(places))}:
                    found = list(zip(items, places.values(), strict=True)) if kind.endswith("List") else found
            for value, place in found:
                if isinstance(value, dict):
                    documents.append(Document(name, value, reader.repeated_keys, place))
                elif value is not None:
                    raise InputError(f"{name}: line {place[0] + 1}: {NO_MANIFEST}")
    return documents


def load_dump(name: str, data: bytes) -> list[Any]:
    """Each document as it is. There is no limit on size, since a cluster's dump is large."""
    reader, values = Reader(data, any_size=True), []
    with _in_one_line(name, "JSON or YAML"):
        for value, _, written in reader.documents():
            values.append(value)
            # Two dumps appended without `---` would be one, with only the second's items.
            if isinstance(written, dict) and "kind" in reader.repeated_keys(value):
                problem = "a second kind; put a line with --- between two documents"
                raise InputError(f"{name}: line {written['kind'][0] + 1}: not valid JSON or YAML: {problem}")
    return values


def _join_surrogates(data: bytes) -> bytes:
    """JSON escapes an emoji in two halves, which YAML forbids. To kubectl, JSON is what starts with `{`."""
    if not re.match(rb"\s*\{", data):
        return data
    return _ESCAPE.sub(lambda pair: orjson.loads(b'"%b"' % pair[1]).encode() if pair[1] else pair[0], data)


@contextmanager
def _in_one_line(name: str, expected: str) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise InputError(f"{name}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        fix = _FIXES.get(str(error.problem), "")
        raise InputError(f"{name}: {line}not valid {expected}: {error.problem}{fix}") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{name}: not YAML or JSON in UTF-8 or UTF-16") from None
