"""Label selectors and node selectors, in one form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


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
