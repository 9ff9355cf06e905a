"""YAML as kubectl reads it, which is neither PyYAML's 1.1 nor 1.2.

To kubectl `n` is false, `1e3` and `08` are numbers, and `22:00` and dates are text. Keys are always text.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, NoReturn

import orjson
import yaml
from yaml.constructor import ConstructorError

_TAG = "tag:yaml.org,2002:"
_MERGE, _TEXT = f"{_TAG}merge", f"{_TAG}str"
_TRUE = ("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON")
_FALSE = ("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF")
_INTEGER = r"0[xX][0-9a-fA-F_]{1,16}|0[oO]?[0-7_]{0,22}|0[bB][01_]{1,64}|[1-9][0-9_]{0,24}"
_DECIMAL = r"(\.[0-9]{1,99}|[0-9][0-9_]{0,99}(\.[0-9_]{0,99})?)([eE][-+]?[0-9]{1,2})?"
_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_SCALARS = {  # what an unquoted value must match, and the characters that it can start with
    "null": ("~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": ("|".join(_TRUE + _FALSE), list("yYtToOnNfF")),
    "int": (f"[-+]?({_INTEGER})", list("-+0123456789")),
    "float": (f"[-+]?{_DECIMAL}", list("-+.0123456789")),
    "merge": ("<<", ["<"]),
}


class Loader(yaml.CSafeLoader):
    """Builds only what JSON can hold. No error repeats a value, since it may be a password."""

    yaml_implicit_resolvers = {}  # noqa: RUF012
    yaml_constructors: ClassVar[dict[Any, Any]] = {}

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.repeated_keys: dict[yaml.MappingNode, list[str]] = {}

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self.repeated_keys:  # once merged, a key may well be there twice
            keys = [key_text(key) for key, _ in node.value if key.tag != _MERGE]
            counts = Counter(keys) if len(set(keys)) < len(keys) else {}
            self.repeated_keys[node] = [key for key, count in counts.items() if count > 1]
            if len(keys) < len(node.value):
                super().flatten_mapping(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_text = node.tag == _TEXT and isinstance(node, yaml.ScalarNode)  # as most are
        return node.value if is_text else super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        if not isinstance(node, yaml.MappingNode):
            _refuse_tag(self, node)
        self.flatten_mapping(node)
        return {key_text(key): self.construct_object(value, deep) for key, value in node.value}


def join_surrogates(data: bytes) -> bytes:
    """JSON escapes an emoji in two halves, which YAML forbids. To kubectl, JSON is what starts with `{`."""
    if not re.match(rb"\s*\{", data):
        return data
    return _ESCAPE.sub(lambda pair: orjson.loads(b'"%b"' % pair[1]).encode() if pair[1] else pair[0], data)


def key_text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        problem = "a key must be text; if this is a template, render it first"
        raise ConstructorError(problem=problem, problem_mark=node.start_mark)
    return str(node.value)


def _refuse_tag(_: Loader, node: yaml.Node) -> NoReturn:
    raise ConstructorError(problem="a value that starts with ! must be quoted", problem_mark=node.start_mark)


def _integer(loader: Loader, node: yaml.ScalarNode) -> int:
    text = loader.construct_scalar(node).replace("_", "")
    return int(text, 8 if re.fullmatch(r"[-+]?0[0-7]+", text) else 0)


def _decimal(loader: Loader, node: yaml.ScalarNode) -> float | int:
    number = float(loader.construct_scalar(node).replace("_", ""))
    if not math.isfinite(number):
        _refuse_tag(loader, node)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number  # as it is sent


class _Dumper(yaml.SafeDumper):
    """Quotes whatever kubectl or a reader of YAML 1.1 would not take for text."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # Anything that starts like a number, so that no other reader's idea of one matters.
    style = "|" if "\n" in text else '"' if re.fullmatch(r"[-+.]*[0-9][-+._0-9a-fA-FoOxX]*", text) else None
    return dumper.represent_scalar(f"{_TAG}str", text, style)


def dump_objects(objects: Iterable[dict[str, Any]]) -> bytes:
    return yaml.dump_all(
        objects,
        Dumper=_Dumper,
        encoding="utf-8",
        allow_unicode=True,
        explicit_start=True,
        sort_keys=False,
        width=2**30,
    )


for _name, (_pattern, _starts) in _SCALARS.items():
    for _class in (Loader, _Dumper):
        _class.add_implicit_resolver(f"{_TAG}{_name}", re.compile(rf"(?:{_pattern})\Z"), _starts)
_CONSTRUCTORS: dict[str, Any] = {
    "null": Loader.construct_yaml_null,
    "bool": lambda loader, node: loader.construct_scalar(node) in _TRUE,
    "int": _integer,
    "float": _decimal,
    "seq": Loader.construct_yaml_seq,
    "map": Loader.construct_yaml_map,
    **dict.fromkeys(("str", "timestamp", "merge"), Loader.construct_scalar),
}
Loader.yaml_constructors |= {f"{_TAG}{name}": each for name, each in _CONSTRUCTORS.items()}
Loader.yaml_constructors[None] = _refuse_tag
_Dumper.add_representer(str, _represent_text)
