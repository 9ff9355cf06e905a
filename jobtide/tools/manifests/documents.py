"""The objects in a file of YAML or JSON, and the line that each part of them is on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import click
import yaml

from jobtide.errors import InputError
from jobtide.pipeline.specs.faults import Path
from jobtide.tools.manifests.dialect import Loader, join_surrogates, key_text

FILE_BYTES_MAX = 16 * 2**20
VALUES_MAX = 300_000  # in one file: a few seconds of reading
ALIASED_MAX = 100_000  # values that its aliases stand for
DEPTH_MAX = 200
_CHARACTERS_PER_VALUE = 64  # an alias of a long text counts as many values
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
    _node: yaml.Node = field(repr=False)
    _repeated_keys: dict[yaml.MappingNode, list[str]] = field(repr=False)
    _entries: dict[yaml.Node, dict[str | int, tuple[yaml.Node, yaml.Node]]] = field(
        default_factory=dict, repr=False
    )

    def line(self, path: Path) -> int:
        """Of the field or, if it is absent, of the nearest one above it."""
        return self._find(path)[0].start_mark.line + 1

    def as_written(self, path: Path) -> str:
        """The text of a value that was read as a number or a boolean."""
        return str(self._find(path)[1].value)

    def repeated_keys(self, path: Path) -> list[str]:
        node = self._find(path)[1]
        return self._repeated_keys.get(node, []) if isinstance(node, yaml.MappingNode) else []

    def _find(self, path: Path) -> tuple[yaml.Node, yaml.Node]:
        """The key and the value."""
        found = (self._node, self._node)
        for part in path:
            node = found[1]
            if node not in self._entries:
                self._entries[node] = _entries(node)
            if part not in self._entries[node]:
                break
            found = self._entries[node][part]
        return found


def _entries(node: yaml.Node) -> dict[str | int, tuple[yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        return {key_text(key): (key, value) for key, value in node.value}
    items = node.value if isinstance(node, yaml.SequenceNode) else ()
    return {index: (item, item) for index, item in enumerate(items)}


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
    data = join_surrogates(data)
    with _in_one_line(name, "YAML"):
        _check_size(name, data)
        return list(_documents(name, Loader(data)))


def load_dump(name: str, data: bytes) -> list[Any]:
    """Each document as it is. There is no limit on size, since a cluster's dump is large."""
    loader, values = Loader(data), []
    with _in_one_line(name, "JSON or YAML"):
        while loader.check_node() and (root := loader.get_node()):
            loader.repeated_keys = {}
            values.append(loader.construct_document(root))
            # Two dumps appended without `---` would be one, with only the second's items.
            if isinstance(root, yaml.MappingNode) and "kind" in loader.repeated_keys[root]:
                problem = "a second kind; put a line with --- between two documents"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=_entries(root)["kind"][0].start_mark)
    return values


@contextmanager
def _in_one_line(name: str, expected: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        fix = _FIXES.get(str(error.problem), "")
        raise InputError(f"{name}: {line}not valid {expected}: {error.problem}{fix}") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{name}: not YAML or JSON in UTF-8 or UTF-16") from None


def _documents(name: str, loader: Loader) -> Iterator[Document]:
    while loader.check_node() and (root := loader.get_node()):
        loader.repeated_keys = {}
        match loader.construct_document(root):
            case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
                found = list(zip(items, _entries(root)["items"][1].value, strict=True))
            case other:
                found = [(other, root)]
        for value, node in found:
            if isinstance(value, dict):
                yield Document(name, value, node, loader.repeated_keys)
            elif value is not None:
                line = node.start_mark.line + 1
                raise InputError(f"{name}: line {line}: not a manifest, which has apiVersion and kind")


@dataclass(slots=True)
class _Extent:
    values: int = 1
    depth: int = 0


def _check_size(name: str, data: bytes) -> None:
    """From the parser's events, so that nothing too deep or too large is ever built."""
    written = aliased = 0
    anchored: dict[str | None, _Extent] = {}
    opened: list[tuple[str | None, _Extent]] = [(None, _Extent())]
    for event in yaml.parse(data, Loader):
        if isinstance(event, yaml.ScalarEvent):
            written += 1
            extent = anchored[event.anchor] = _Extent(1 + len(event.value) // _CHARACTERS_PER_VALUE)
        elif isinstance(event, yaml.CollectionStartEvent):
            written += 1
            opened.append((event.anchor, _Extent(depth=1)))
            anchored[event.anchor] = _Extent(ALIASED_MAX + 1)  # until it is closed, an alias of it has no end
            extent = _Extent(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, extent = opened.pop()
            anchored[anchor] = extent
        elif isinstance(event, yaml.AliasEvent):
            extent = anchored.get(event.anchor, _Extent())
            aliased += extent.values
        else:
            continue
        parent = opened[-1][1]
        parent.values += extent.values
        parent.depth = max(parent.depth, extent.depth + 1)
        if len(opened) - 1 + extent.depth > DEPTH_MAX:
            raise InputError(f"{name}: nested more than {DEPTH_MAX} deep")
        if written > VALUES_MAX:
            raise InputError(f"{name}: more than {VALUES_MAX:,} values; split it")
        if aliased > ALIASED_MAX:
            raise InputError(f"{name}: its aliases stand for more than {ALIASED_MAX:,} values")
