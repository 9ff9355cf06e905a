"""A ScaleDownPolicy, as the stages use it."""

from dataclasses import dataclass
from typing import Literal

from jobtide.pipeline.records.nodes.node import Removal
from jobtide.pipeline.records.nodes.selectors import Selector
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import Condition

RunningJobs = Literal["Wait", "Evict"]


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    uid: str = ""
    generation: int = 1
    selector: Selector | None = None  # None where it can't be read
    problem: Problem | None = None  # with one, only the fields above mean anything
    nodes_min: int = 0
    utilization_max: float = 0.0
    unneeded_s: float = 0.0
    delay_after_add_s: float = 0.0
    settle_s: float = 0.0
    removals_max: int = 1
    drains_max: int = 1
    removal: Removal = "HandOff"
    running_jobs: RunningJobs = "Wait"
    predicate_orders: tuple[tuple[str, int], ...] = ()  # by today's plugin names
    warning: Problem | None = None
    conditions: tuple[Condition, ...] = ()  # as last saved
