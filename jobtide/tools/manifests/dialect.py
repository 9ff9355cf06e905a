"""YAML as kubectl reads it, which is neither PyYAML's 1.1 nor 1.2.

To kubectl `n` is false, `1e3` and `08` are numbers, and `22:00` and dates are text. Keys are always text.

Values are built straight from libyaml's events, and written as events. That is several times as quick as
PyYAML's tree of nodes, and nothing too deep or too large is ever built.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NoReturn

import yaml

VALUES_MAX = 300_000  # in one file
ALIASED_MAX = 100_000  # values that its aliases stand for
DEPTH_MAX = 200
_CHARACTERS_PER_VALUE = 64  # an alias of a long text counts as many values
_TAG = "tag:yaml.org,2002:"
_MERGE = f"{_TAG}merge"  # as yq writes a merge key
_TRUE = ("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON")
_FALSE = ("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF")
_INTEGER = r"0[xX][0-9a-fA-F_]{1,16}|0[oO]?[0-7_]{0,22}|0[bB][01_]{1,64}|[1-9][0-9_]{0,24}"
_DECIMAL = r"(\.[0-9]{1,99}|[0-9][0-9_]{0,99}(\.[0-9_]{0,99})?)([eE][-+]?[0-9]{1,2})?"
_NO_TEXT = re.compile(  # unquoted; each group is named after its tag
    f"(?P<null>~|null|Null|NULL|)|(?P<bool>{'|'.join(_TRUE + _FALSE)})"
    f"|(?P<int>[-+]?({_INTEGER}))|(?P<float>[-+]?{_DECIMAL})"
)
_QUOTE_TAG = "a value that starts with ! must be quoted"

# A scalar's text; or, by key or index, the line (from 0) and the same again for each entry of a collection.
Written = str | dict[str | int, tuple[int, "Written"]]


class LimitError(Exception):
    """Says which."""


def _integer(text: str) -> int:
    text = text.replace("_", "")
    return int(text, 8 if re.fullmatch(r"[-+]?0[0-7]+", text) else 0)


def _decimal(text: str) -> float | int:
    number = float(text.replace("_", ""))
    if not math.isfinite(number):
        raise ValueError
    return int(number) if number.is_integer() and abs(number) < 2**53 else number  # as it is sent


_SCALARS: dict[str, Callable[[str], Any]] = {
    "null": lambda text: None,
    "bool": _TRUE.__contains__,
    "int": _integer,
    "float": _decimal,
    **dict.fromkeys(("str", "timestamp", "merge"), str),
}


def _refuse(event: Any, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class Reader:
    """Builds only what JSON can hold. No error repeats a value, since it may be a password."""

    def __init__(self, data: bytes, *, any_size: bool = False) -> None:
        # By the `id` of each mapping that has any. The mapping is kept, so that no other gets its `id`.
        self._repeated: dict[int, tuple[object, list[str]]] = {}
        self._next: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        self._any_size = any_size
        self._values = self._aliased = 0
        self._anchors: dict[str, tuple[Any, Written] | None] = {}  # None until its end

    def documents(self) -> Iterator[tuple[Any, int, Written]]:
        """Each with its line."""
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors, event = {}, self._next()
                value, written = self._read(event, 0)
                yield value, event.start_mark.line, written

    def repeated_keys(self, mapping: object) -> Sequence[str]:
        return self._repeated.get(id(mapping), (None, ()))[1]

    def _read(self, event: Any, depth: int) -> tuple[Any, Written]:
        kind, anchor, tag = type(event), event.anchor, getattr(event, "tag", None)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        self._values += 1
        if self._values > VALUES_MAX and not self._any_size:
            raise LimitError(f"more than {VALUES_MAX:,} values; split it")
        if kind is yaml.ScalarEvent:
            value = text = event.value
            if event.implicit[0]:
                if match := _NO_TEXT.fullmatch(text):
                    value = _SCALARS[str(match.lastgroup)](text)
            elif tag and tag != "!":
                value = (_SCALARS.get(tag.removeprefix(_TAG)) or _refuse(event, _QUOTE_TAG))(text)
            found: tuple[Any, Written] = value, text
        else:
            is_mapping = kind is yaml.MappingStartEvent
            if tag and tag not in ("!", f"{_TAG}map" if is_mapping else f"{_TAG}seq"):
                _refuse(event, _QUOTE_TAG)
            if anchor:
                self._anchors[anchor] = None
            found = (self._mapping if is_mapping else self._sequence)(_deeper(depth))
        if anchor:
            self._anchors[anchor] = found
        return found

    def _sequence(self, depth: int) -> tuple[list[Any], Written]:
        items: list[Any] = []
        written: dict[Any, Any] = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            item, inside = self._read(event, depth)
            written[len(items)] = event.start_mark.line, inside
            items.append(item)
        return items, written

    def _mapping(self, depth: int) -> tuple[dict[str, Any], Written]:
        values: dict[str, Any] = {}
        written: dict[Any, Any] = {}
        merged, repeated = [], []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is yaml.ScalarEvent and not event.anchor:
                key: Any = event.value
                self._values += 1
            elif not isinstance(key := self._read(event, depth)[1], str):
                _refuse(event, "a key must be text; if this is a template, render it first")
            value, inside = self._read(self._next(), depth)
            if key == "<<" and type(event) is yaml.ScalarEvent and (event.implicit[0] or event.tag == _MERGE):
                merged += _merged(event, value, inside)
                continue
            if key in values:
                repeated.append(key)
            values[key], written[key] = value, (event.start_mark.line, inside)
        if merged:
            values, written = (
                {key: each for layer in layers for key, each in layer.items()}
                for layers in zip(*merged, (values, written), strict=True)
            )
        if repeated:
            self._repeated[id(values)] = values, repeated
        return values, written

    def _alias(self, event: Any, depth: int) -> tuple[Any, Written]:
        if event.anchor not in self._anchors:
            _refuse(event, "found undefined alias")
        found = self._anchors[event.anchor]
        if found is None:
            raise LimitError("nested without end, since an alias is inside its own anchor")
        if not self._any_size:
            self._weigh(found[0], depth)
        return found

    def _weigh(self, value: Any, depth: int) -> None:
        """Whoever looks at all of a document will do as much work."""
        self._aliased += 1 + (len(value) // _CHARACTERS_PER_VALUE if isinstance(value, str) else 0)
        if self._aliased > ALIASED_MAX:
            raise LimitError(f"its aliases stand for more than {ALIASED_MAX:,} values")
        if isinstance(value, dict | list):
            depth = _deeper(depth)
            for each in _parts(value):
                self._weigh(each, depth)


def _parts(value: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return chain.from_iterable(value.items()) if isinstance(value, dict) else value


def _deeper(depth: int) -> int:
    if depth >= DEPTH_MAX:
        raise LimitError(f"nested more than {DEPTH_MAX} deep")
    return depth + 1


def _merged(key: Any, value: Any, written: Any) -> list[tuple[Any, Any]]:
    """The mappings that `<<` names, the one that wins last."""
    if isinstance(value, dict):
        return [(value, written)]
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        _refuse(key, "<< takes a mapping, or a list of them")
    return [(each, written[index][1]) for index, each in enumerate(value)][::-1]


def dump_objects(objects: Iterable[dict[str, Any]]) -> bytes:
    events: list[yaml.Event] = [yaml.StreamStartEvent()]
    mapping = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
    sequence = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()

    def add(value: Any) -> None:
        if isinstance(value, dict | list):
            start, end = mapping if isinstance(value, dict) else sequence
            events.append(start)
            for each in _parts(value):
                add(each)
            events.append(end)
        else:
            events.append(_scalar_event(value))

    for each in objects:
        events.append(yaml.DocumentStartEvent(explicit=True))
        add(each)
        events.append(yaml.DocumentEndEvent())
    events.append(yaml.StreamEndEvent())
    return str(yaml.emit(events, Dumper=yaml.CBaseDumper, allow_unicode=True, width=2**30)).encode()


@lru_cache(4096, typed=True)
def _scalar_event(value: object) -> yaml.ScalarEvent:
    """Quotes whatever kubectl or a reader of YAML 1.1 would not take for text."""
    if not isinstance(value, str):
        text = yaml.representer.SafeRepresenter().represent_data(value).value
        return yaml.ScalarEvent(None, None, (True, False), text)
    # Anything that starts like a number, so that no other reader's idea of one matters.
    style = "|" if "\n" in value else '"' if re.fullmatch(r"[-+.]*[0-9][-+._0-9a-fA-FoOxX]*", value) else None
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
    is_text = tag == f"{_TAG}str" and not _NO_TEXT.fullmatch(value)
    return yaml.ScalarEvent(None, None, (is_text, True), value, style=style)
