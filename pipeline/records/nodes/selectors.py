"""Label selectors and node selectors, in one form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
LABEL_VALUE = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{LABEL_VALUE}"
_VALUE = f"(?:{LABEL_VALUE})?"
_TERM = (
    rf"(?a)!\s*+(?P<absent>{LABEL_KEY})|(?P<key>{LABEL_KEY})"
    rf"(?:\s*+(?P<sign>==?|!=)\s*+(?P<value>{_VALUE})|\s++(?P<word>in|notin)\s*+\((?P<values>[^()]*)\))?"
)
_TERMS = r",((?:[^,(]|\([^()]*+\)?)*+)"  # a comma between brackets ends no term


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str  # Kubernetes' six, or NameIn and NameNotIn for a node's name
    values: tuple[str, ...] = ()


Selector = tuple[Requirement, ...]  # all must hold, so an empty one selects everything


def selects(selector: Selector, labels: Mapping[str, str], name: str = "") -> bool:
    for requirement in selector:
        value = labels.get(requirement.key)
        match requirement.operator:
            case "In":
                holds = value in requirement.values
            case "NotIn":
                holds = value not in requirement.values
            case "Exists":
                holds = value is not None
            case "DoesNotExist":
                holds = value is None
            case "NameIn":
                holds = name in requirement.values
            case "NameNotIn":
                holds = name not in requirement.values
            case operator:
                holds = len(requirement.values) == 1 and compares(value, operator, requirement.values[0])
        if not holds:
            return False
    return True


def any_selects(terms: tuple[Selector, ...], labels: Mapping[str, str], name: str = "") -> bool:
    return any(selects(term, labels, name) for term in terms)


def compares(left: str | None, operator: str, right: str) -> bool:
    """`Gt` and `Lt`, which fail unless both sides are integers."""
    if left is None or not (_is_int64(left) and _is_int64(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else operator == "Lt" and int(left) < int(right)


def _is_int64(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and -(2**63) <= int(text) < 2**63


def parse_selector(text: str) -> Selector:
    """As kubectl takes it: `team=video,tier!=batch,zone in (a,b),gpu,!spot`."""
    terms = re.findall(_TERMS, f",{text}") if text.strip() else []
    return tuple(_requirement(term.strip()) for term in terms)


def _requirement(term: str) -> Requirement:
    match = re.fullmatch(_TERM, term)
    listed = (match and (match["value"] or match["values"])) or ""
    values = tuple(each.strip() for each in listed.split(","))
    if not match or not all(re.fullmatch(_VALUE, each) for each in values):
        raise ValueError(
            f"{term[:80]!r} must be KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"
        )
    if match["absent"]:
        return Requirement(match["absent"], "DoesNotExist")
    if operator := match["sign"] or match["word"]:
        return Requirement(match["key"], "NotIn" if operator in ("!=", "notin") else "In", values)
    return Requirement(match["key"], "Exists")


def equalities(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in (labels or {}).items())
