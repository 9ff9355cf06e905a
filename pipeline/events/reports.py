"""What others tell jobtide through a broker. `time` is the arrival, and `as_of` when it was true."""

from jobtide.pipeline.events import Event
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.workload import PodPhase


@immutable
class _Reported(Event):
    as_of: float
    namespace: str


@immutable
class DepthReported(_Reported):
    queue: str
    ready: int
    unacked: int | None = None
    consumers: int | None = None
    published: int | None = None


@immutable
class PodReported(_Reported):
    name: str
    uid: str
    job: str
    phase: PodPhase
    node: str = ""
    conditions: tuple[str, ...] = ()
    deleted: bool = False
    restarts: int = 0


@immutable
class ClaimReported(_Reported):
    job_uid: str


@immutable
class ReportsChanged(Event):
    """Reports can't be heard, and why; or, with no problem, they can again."""

    problem: Problem | None


Report = DepthReported | PodReported | ClaimReported
