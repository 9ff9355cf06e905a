"""A ScaleDownPolicy, as the stages use it."""

from dataclasses import dataclass, field, replace
from typing import Literal

from jobtide.pipeline.records.nodes.node import Capacity, Removal
from jobtide.pipeline.records.nodes.pod import Pod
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
    collect_s: float = 600.0
    expendable_below: int = -10
    schedulers: tuple[str, ...] = ()
    controllers: tuple[str, ...] = ()  # as `Pod.owner_kind`
    # From its status, as last saved.
    conditions: tuple[Condition, ...] = ()
    given_back: Capacity = field(default_factory=Capacity)
    failures: tuple[tuple[str, str], ...] = ()  # nodes whose drain has lately failed, each with a sentence

    @property
    def without_status(self) -> "Policy":
        return replace(self, conditions=(), given_back=Capacity(), failures=())

    def is_expendable(self, pod: Pod) -> bool:
        return pod.priority < self.expendable_below
