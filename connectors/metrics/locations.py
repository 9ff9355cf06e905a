"""Finding the value that `valueLocation` names in a reply. What isn't there raises `LookupError`."""

import re
from typing import Any, Literal

import orjson

Format = Literal["json", "yaml", "xml", "prometheus"]

# The part of GJSON that is implemented: names, indices, `#` for a length, and `#(name=="text")`.
_STEP = r'#\((\w+) *==? *("[^"\\]*"|-?[0-9]+|true|false)\)|#|(?:\\.|[^.\\*?|@#\[\]{}!])+'
_SELECTOR = r'([a-zA-Z_:][\w:]*)(?:\{((?: *\w+ *= *"[^"\\]*" *,?)*)\})?'
_QUANTITY = re.compile(r"([0-9.]{1,30})([KMGTPE]i|[mkMGTPE])")


def check_location(location: str, format: Format) -> None:
    if format == "prometheus":
        if not re.fullmatch(_SELECTOR, location):
            raise ValueError('valueLocation must be a metric\'s name, perhaps with {label="value"}')
    elif not re.fullmatch(rf"(?:{_STEP})(?:\.(?:{_STEP}))*", location) or re.search(r"(^|\.)#\.", location):
        raise ValueError(
            'valueLocation must have dots between its steps: names, indices, #(name=="text") or a last #'
        )


def find(body: bytes, location: str, format: Format) -> object:
    """Raises `ValueError` if the body isn't of that format."""
    if format == "prometheus":
        return _sample(body.decode(), location)
    load = {"json": orjson.loads, "yaml": _load_yaml, "xml": _load_xml}[format]
    value = load(body.removeprefix(b"\xef\xbb\xbf"))
    for step in re.finditer(_STEP, location):
        value = _follow(value, step)
    if isinstance(value, str) and (quantity := _QUANTITY.fullmatch(value)):
        number, unit = float(quantity[1]), quantity[2]
        if unit == "m":
            return number / 1000
        return number * (1024 if "i" in unit else 1000) ** ("KMGTPE".index(unit[0].upper()) + 1)
    return value


def _follow(value: Any, step: re.Match[str]) -> Any:
    if isinstance(value, dict):
        return value[re.sub(r"\\(.)", r"\1", step[0])]
    if isinstance(value, list):
        if step[1]:
            wanted = (orjson.loads(step[2]), step[2])  # YAML and XML have only text here
            return [each for each in value if isinstance(each, dict) and each.get(step[1]) in wanted][0]  # noqa: RUF015
        if step[0] == "#":
            return len(value)
        if step[0].isdecimal():
            return value[int(step[0])]
    raise LookupError


def _load_yaml(body: bytes) -> object:
    import yaml

    try:
        return yaml.load(body, yaml.BaseLoader)  # which expands no merge, and builds no object
    except (yaml.YAMLError, RecursionError):
        raise ValueError from None


def _load_xml(body: bytes) -> object:
    """An element is its text, or a map of its children, where those of one name make a list."""
    from xml.etree import ElementTree

    def convert(element: ElementTree.Element) -> object:
        children: dict[str, list[object]] = {}
        for child in element:
            children.setdefault(child.tag, []).append(convert(child))
        return {tag: each[0] if len(each) == 1 else each for tag, each in children.items()} or element.text

    try:
        if "<!ENTITY" in (text := body.decode()):
            raise ValueError
        root = ElementTree.fromstring(text)
        return {root.tag: convert(root)}
    except (ElementTree.ParseError, RecursionError):
        raise ValueError from None


def _sample(text: str, location: str) -> float:
    from prometheus_client.parser import text_string_to_metric_families

    name, _, labels = location.partition("{")
    wanted = dict(re.findall(r'(\w+) *= *"([^"]*)"', labels))
    for line in re.finditer(rf"^{re.escape(name)}[ \t{{].*", text, re.MULTILINE):
        if all(value in line[0] for value in wanted.values()):  # since parsing is slow
            for family in text_string_to_metric_families(line[0]):
                if wanted.items() <= family.samples[0].labels.items():
                    return family.samples[0].value
    raise LookupError
