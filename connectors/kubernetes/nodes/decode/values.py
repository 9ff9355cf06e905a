"""Quantities, times and selectors."""

import re
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from math import ceil

from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.records.nodes.selectors import Requirement, Selector, equalities

NOTHING: Object = {}
_NUMBER = r"[0-9]{1,999}(?:\.[0-9]{0,999})?|\.[0-9]{1,999}"
QUANTITY = rf"^\+?({_NUMBER})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{{1,12}})?$"
_EXPONENT_MAX = 1100  # past this, any number is at one end of the range
_AMOUNT_MAX = 2**62
_SCALES = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter.strip(): Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_FIELD_OPERATORS = {"In": "NameIn", "NotIn": "NameNotIn"}


@lru_cache(maxsize=4096)
def thousandths(quantity: str | float) -> int:
    """Rounded up, as the API server does."""
    match = re.fullmatch(QUANTITY, str(quantity))
    if match is None:
        raise ValueError("not a quantity")
    suffix = match[2] or ""
    scale = _SCALES[suffix] if suffix in _SCALES else Fraction(10) ** _clamped(int(suffix[1:]))
    return ceil(Fraction(match[1]) * scale * 1000)


def _clamped(exponent: int) -> int:
    return max(-_EXPONENT_MAX, min(exponent, _EXPONENT_MAX))


def in_units(resource: str, amount_thousandths: int) -> int:
    """Millicores for the CPU, and whole units, rounded up, for the rest."""
    return min(amount_thousandths if resource == "cpu" else -(-amount_thousandths // 1000), _AMOUNT_MAX)


def seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def key_of(manifest: Object) -> str:
    metadata = manifest["metadata"]
    namespace = metadata.get("namespace")
    return f"{namespace}/{metadata['name']}" if namespace else str(metadata["name"])


def expressions(raw: list[Object] | None) -> Selector:
    return tuple(
        Requirement(each["key"], each.get("operator") or "In", tuple(dict.fromkeys(each.get("values") or ())))
        for each in raw or ()
    )


def label_selector(raw: Object | None) -> Selector | None:
    return (
        None if raw is None else equalities(raw.get("matchLabels")) + expressions(raw.get("matchExpressions"))
    )


def node_selector(raw: Object | None, *, with_fields: bool = True) -> tuple[Selector, ...] | None:
    """An empty term matches no node, so it is left out."""
    if raw is None:
        return None
    terms = []
    for term in raw.get("nodeSelectorTerms") or ():
        by_label, by_field = expressions(term.get("matchExpressions")), expressions(term.get("matchFields"))
        by_name = [Requirement("", _FIELD_OPERATORS.get(each.operator, ""), each.values) for each in by_field]
        if by_label or by_field:
            terms.append((*by_label, *by_name) if with_fields else by_label)
    return tuple(terms)


def true_conditions(manifest: Object) -> dict[str, Object]:
    conditions = (manifest.get("status") or NOTHING).get("conditions") or ()
    return {each["type"]: each for each in conditions if each.get("status") == "True"}
