"""A label selector as kubectl takes it: `team=video,tier!=batch,zone in (a,b),gpu,!spot`."""

import re

from jobtide.pipeline.records.nodes.selectors import Requirement, Selector

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_TERM = re.compile(
    rf"!\s*+(?P<absent>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*+(?P<sign>==?|!=)\s*+(?P<value>(?:{_NAME})?)|\s++(?P<word>in|notin)\s*+\((?P<values>[^()]*)\))?",
    re.ASCII,
)
_TERMS = re.compile(r",((?:[^,(]|\([^()]*+\)?)*+)")  # a comma between brackets ends no term
_VALUE = re.compile(f"(?:{_NAME})?", re.ASCII)


def parse_selector(text: str) -> Selector:
    terms = _TERMS.findall(f",{text}") if text.strip() else []
    return tuple(_requirement(term.strip()) for term in terms)


def _requirement(term: str) -> Requirement:
    match = _TERM.fullmatch(term)
    values = (
        tuple(each.strip() for each in (match["value"] or match["values"] or "").split(",")) if match else ()
    )
    if not match or not all(map(_VALUE.fullmatch, values)):
        raise ValueError(
            f"{term[:80]!r} must be KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"
        )
    if match["absent"]:
        return Requirement(match["absent"], "DoesNotExist")
    if operator := match["sign"] or match["word"]:
        return Requirement(match["key"], "NotIn" if operator in ("!=", "notin") else "In", values)
    return Requirement(match["key"], "Exists")
