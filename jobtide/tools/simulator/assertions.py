"""Conditions on a simulation's figures, such as `waitSeconds.p99 <= 37s`."""

import operator
import re
from dataclasses import dataclass
from typing import Any, get_args

from jobtide.pipeline.records.scaled_job import Strategy
from jobtide.pipeline.specs.notation import parse_duration

_COUNTS = ("messages", "jobs", "spareJobs", "peakJobs", "stranded", "deadLetters")
_WAITS = ("p50", "p95", "p99", "max")
_TIMES = ("idleJobSeconds", "podSeconds", *(f"waitSeconds.{each}" for each in _WAITS))
_OPERATORS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(
    rf"(?:({'|'.join(get_args(Strategy))}|dispatch)\.)?([\w.]+) *({'|'.join(_OPERATORS)}) *(\S+)"
)


@dataclass(frozen=True, slots=True)
class Assertion:
    text: str
    strategy: str | None  # None is the first that is simulated
    figure: str
    comparison: str
    bound: float
    of_messages: bool  # the bound is a percentage of them

    @classmethod
    def parse(cls, text: str) -> "Assertion":
        match = _FORM.fullmatch(text.strip())
        if not match:
            raise ValueError(f"{text!r} must be like 'waitSeconds.p99 <= 37s' or 'exact.spareJobs < 1%'")
        strategy, figure, comparison, bound = match.groups()
        figure = f"waitSeconds.{figure}" if figure in _WAITS else figure
        if figure not in (*_COUNTS, *_TIMES):
            raise ValueError(f"{figure!r} is not one of {', '.join((*_COUNTS, *_TIMES))}")
        if figure in _TIMES and bound[-1].isalpha():
            return cls(text, strategy, figure, comparison, parse_duration(bound), False)
        if not re.fullmatch(r"\d+(\.\d+)?%?" if figure in _COUNTS else r"\d+(\.\d+)?", bound):
            raise ValueError(f"{bound!r} is no bound for {figure}")
        return cls(text, strategy, figure, comparison, float(bound.removesuffix("%")), bound.endswith("%"))

    def failure(self, figures_by_strategy: dict[str, dict[str, Any]]) -> str | None:
        strategy = self.strategy or next(iter(figures_by_strategy))
        figures = figures_by_strategy[strategy]
        group, _, part = self.figure.partition(".")
        if part and figures["stranded"]:
            return f"{self.text} fails: under {strategy}, {figures['stranded']} messages are never taken"
        value = figures[group][part] if part else figures[group]
        bound = self.bound * figures["messages"] / 100 if self.of_messages else self.bound
        if _OPERATORS[self.comparison](value, bound):
            return None
        return f"{self.text} fails: under {strategy} it is {value}"
