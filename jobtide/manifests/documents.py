"""The objects in a file of YAML or JSON."""

from typing import Any

import click
import yaml

from jobtide.errors import InputError

FILE_BYTES_MAX = 16 * 2**20
VALUES_MAX = 1_000_000  # in one file, with aliases written out
DEPTH_MAX = 200


class _Loader(yaml.CSafeLoader):
    """As Kubernetes reads YAML, a date is text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)  # type: ignore[type-var]


def load_objects(path: str) -> list[dict[str, Any]]:
    """Each document, or each item of one that is a List. `-` is standard input."""
    try:
        with click.open_file(path, "rb") as file:
            data = file.read(FILE_BYTES_MAX + 1)
        if len(data) > FILE_BYTES_MAX:
            raise InputError(f"{path}: larger than {FILE_BYTES_MAX // 2**20} MiB")
        _check_size(path, data)
        documents = list(yaml.load_all(data, _Loader))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {line}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{path}: not YAML or JSON in UTF-8 or UTF-16") from None
    objects = []
    for document in documents:
        match document:
            case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
                objects += items
            case _:
                objects.append(document)
    return [each for each in objects if isinstance(each, dict)]


def _check_size(path: str, data: bytes) -> None:
    """From the parser's events, so that nothing too deep or too large is ever built."""
    values, anchored = 0, dict[str, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            if event.anchor:
                anchored[event.anchor] = VALUES_MAX  # until it is closed, an alias of it has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            if anchor:
                anchored[anchor] = values - before + 1
        values += anchored.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > DEPTH_MAX:
            raise InputError(f"{path}: nested more than {DEPTH_MAX} deep")
        if values > VALUES_MAX:
            raise InputError(f"{path}: more than {VALUES_MAX:,} values, with its aliases written out")
