"""A ScaledJob, cut down to the numbers that stages use."""

from dataclasses import dataclass
from typing import Literal

from jobtide.pipeline.records.problem import Condition, Problem

Strategy = Literal["exact", "default", "custom", "accurate", "eager"]
Combination = Literal["max", "min", "avg", "sum"]
KedaRole = Literal["shadow", "takeover"]


@dataclass(frozen=True, slots=True)
class TriggerRecord:
    key: str  # names the trigger in events; changes when it is pointed at another queue
    type: str
    queue: str
    value: float
    activation: float = 0.0
    weight: int = 1  # the part of `Rules.capacity` that one of its messages fills
    reported: bool = False  # its depth comes in events, and can't be asked for
    counts_unacked: bool = False  # for KEDA's formulas
    commits_expire: bool = False  # so dispatch has to renew them
    long_polls: bool = False  # a take waits for messages, so dispatch needn't go by the depth


@dataclass(frozen=True, slots=True)
class Retries:
    attempts: int = 1
    delay_s: float = 10.0
    delay_max_s: float = 600.0


@dataclass(frozen=True, slots=True)
class Rules:
    triggers: tuple[TriggerRecord, ...] = ()
    template: str = ""  # a hash
    capacity: int = 1  # a Job's room; with one trigger and a whole `value`, that many messages
    jobs_min: int = 0
    jobs_max: int = 100
    strategy: Strategy | Literal["dispatch"] = "exact"
    combination: Combination = "max"
    claim_timeout_s: float = 300.0
    claimed_when: str = ""
    successful_kept: int = 100
    failed_kept: int = 100
    rollout_immediate: bool = False
    rollout_foreground: bool = False
    polling_interval_s: float = 30.0
    custom_deduction: int = 0
    custom_running_share: float | None = None
    pending_pod_conditions: tuple[str, ...] = ()
    has_levels: bool = False  # some trigger asks for a number of Jobs, and counts no messages
    buffer: bool = False  # `jobs_min` Jobs stand by on top of the work
    work_deadline_s: float | None = None
    fit_pods_max: int = 0  # under `parallelismMode: fit`, the most pods of a Job; each has `capacity`
    target_wait_s: float | None = None
    retries: Retries = Retries()
    is_ordered: bool = False  # by `dispatch.orderBy`


@dataclass(frozen=True, slots=True)
class SavedStatus:
    """What an earlier process wrote into the status for its successor."""

    sequence: int = 0  # every create up to this number has had its outcome
    unclaimed: tuple[tuple[int, int], ...] = ()  # inclusive ranges of sequence numbers
    boot_s: float | None = None
    template: str = ""  # the template that `boot_s` was measured on
    conditions: tuple[Condition, ...] = ()
    failing_job: str = ""  # the one that the Ready condition names
    tally: tuple[int, int, int, int] = (0, 0, 0, 0)  # succeeded, retried, dead-lettered, duplicates
    warm: int = 0  # the size of the pool
    start_s: float = 0.0
    stopped_template: str = ""  # the one whose failures have stopped dispatch


@dataclass(frozen=True, slots=True)
class ScaledJobRecord:
    namespace: str
    name: str
    uid: str
    generation: int = 1
    rules: Rules = Rules()
    paused: bool = False
    problem: Problem | None = None  # the spec is invalid, and `rules` mean nothing
    saved: SavedStatus = SavedStatus()
    keda: KedaRole | None = None  # what jobtide does with it, if it is KEDA's own object
