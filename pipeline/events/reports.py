"""What others tell jobtide through a broker. `time` is the arrival, and `as_of` when it was true."""

from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.workload import PodPhase


@immutable
class DepthReported:
    time: float
    as_of: float
    namespace: str
    queue: str
    ready: int
    unacked: int | None = None
    consumers: int | None = None
    published: int | None = None


@immutable
class PodReported:
    time: float
    as_of: float
    namespace: str
    name: str
    uid: str
    job: str
    phase: PodPhase
    node: str = ""
    conditions: tuple[str, ...] = ()
    deleted: bool = False
    restarts: int = 0


@immutable
class ClaimReported:
    time: float
    as_of: float
    namespace: str
    job_uid: str


@immutable
class ReportsChanged:
    """Reports can't be heard, and why; or, with no problem, they can again."""

    time: float
    problem: Problem | None


Report = DepthReported | PodReported | ClaimReported
