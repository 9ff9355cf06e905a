"""The three events that jobtide takes from a broker."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from jobtide.pipeline.codec.envelope import encode, seconds
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, Report
from jobtide.pipeline.records.workload import PodPhase
from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.faults import faults_of, one_line

EVENT_BYTES_MAX = 64 * 1024
NESTING_MAX = 200  # objects and arrays around a value; the JSON parser's own limit


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Name = Annotated[str, Field(min_length=1, max_length=255)]
Namespace = Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9]{0,62}$")]
Count = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(_no_boolean)]


class DepthData(Spec):
    """How long a queue is. Send it when it changes, and repeat it every few seconds."""

    namespace: Namespace
    queue: Name = Field(description="What an event trigger of that namespace has as its queue.")
    ready: Count = Field(description="Messages that wait for a worker.")
    unacked: Count | None = Field(None, description="Messages that workers hold.")
    consumers: Count | None = Field(None, description="Workers that are subscribed.")
    published: Count | None = Field(
        None, description="A running total of arrivals, taken at the same moment. It makes counting exact."
    )


class PodCondition(Spec):
    type: Name
    status: bool | Name


class PodData(Spec):
    """The state of a Job's pod."""

    namespace: Namespace
    name: Name
    uid: Name
    job: Name = Field(description="The name of its Job.")
    phase: PodPhase
    node: Annotated[str, Field(max_length=255)] | None = None
    conditions: list[Name | PodCondition] | dict[Name, bool | Name] | None = Field(
        None, max_length=64, description="The types that are true; or each type with its status."
    )
    deleted: bool = False
    restarts: Count = Field(0, description="Of its first container.")

    @property
    def true_conditions(self) -> tuple[str, ...]:
        given = self.conditions or {}
        if isinstance(given, list):
            given = dict(
                (each, True) if isinstance(each, str) else (each.type, each.status) for each in given
            )
        return tuple(type for type, status in given.items() if status in (True, "True", "true"))


class ClaimData(Spec):
    """A worker has its work."""

    namespace: Namespace
    job_uid: Name = Field(description="The worker's JOBTIDE_JOB_UID.")


REPORT_DATA: dict[str, type[Spec]] = {
    "queue.depth": DepthData,
    "pod.changed": PodData,
    "job.claimed": ClaimData,
}


class _Envelope(Spec):
    specversion: Literal["1.0"] = "1.0"
    id: str | int | None = None
    time: datetime | None = None


class _Depth(_Envelope):
    type: Literal["dev.jobtide.queue.depth"]
    data: DepthData


class _Pod(_Envelope):
    type: Literal["dev.jobtide.pod.changed"]
    data: PodData


class _Claim(_Envelope):
    type: Literal["dev.jobtide.job.claimed"]
    data: ClaimData


_ANY = TypeAdapter[_Depth | _Pod | _Claim](Annotated[_Depth | _Pod | _Claim, Field(discriminator="type")])


class JunkError(ValueError):
    def __init__(self, reason: Literal["size", "nesting", "syntax", "type", "invalid"], message: str) -> None:
        super().__init__(message)
        self.reason = reason


def decode_report(body: bytes, now: float, bytes_max: int = EVENT_BYTES_MAX) -> tuple[Report, bool]:
    """The report as it arrives at `now`, and whether it has an id by which a repeat could be told."""
    if len(body) > bytes_max:
        raise JunkError("size", f"{len(body)} bytes, over the limit of {bytes_max}")
    try:
        envelope = _ANY.validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise _junk(error) from None
    as_of = now if envelope.time is None else min(max(seconds(envelope.time), 0.0), now)
    report: Report
    match envelope.data:
        case DepthData() as depth:
            counts = (depth.ready, depth.unacked, depth.consumers, depth.published)
            report = DepthReported(now, as_of, depth.namespace, depth.queue, *counts)
        case PodData() as pod:
            identity = (pod.namespace, pod.name, pod.uid, pod.job)
            state = (pod.node or "", pod.true_conditions, pod.deleted, pod.restarts)
            report = PodReported(now, as_of, *identity, pod.phase, *state)
        case ClaimData() as claim:
            report = ClaimReported(now, as_of, claim.namespace, claim.job_uid)
    return report, envelope.id is not None


def _junk(error: ValidationError) -> JunkError:
    """In words that quote nothing, since the body may be anybody's message."""
    first = error.errors()[0]
    kind = first["type"]
    if kind == "json_invalid" and "recursion limit" in first["msg"]:
        return JunkError("nesting", f"nested deeper than the limit of {NESTING_MAX}")
    if kind in ("json_invalid", "dict_type"):
        return JunkError("syntax", "not a JSON object")
    if kind.startswith("union_tag"):
        return JunkError("type", f"its type is not dev.jobtide. and one of {', '.join(REPORT_DATA)}")
    # Below the type, `data` and the field, a path is made of the sender's own keys.
    faults = (fault._replace(path=fault.path[:3]) for fault in faults_of(error, ()))
    return JunkError("invalid", one_line(faults)[:200])


def report_parts(report: Report) -> tuple[str, str, dict[str, Any]]:
    """Its type, its subject and its data."""
    data: dict[str, Any]
    match report:
        case DepthReported():
            type, name = "queue.depth", report.queue
            data = {
                "queue": name,
                "ready": report.ready,
                "unacked": report.unacked,
                "consumers": report.consumers,
                "published": report.published,
            }
        case PodReported():
            type, name = "pod.changed", report.name
            fields = ("name", "uid", "job", "phase", "node", "conditions", "deleted", "restarts")
            data = {field: getattr(report, field) for field in fields}
        case ClaimReported():
            type, name, data = "job.claimed", report.job_uid, {"jobUid": report.job_uid}
    given = {key: value for key, value in data.items() if value is not None}
    return type, f"{report.namespace}/{name}", {"namespace": report.namespace, **given}


def encode_report(report: Report, id: str, source: str, **attributes: Any) -> bytes:
    type, subject, data = report_parts(report)
    return encode(type, id, source, report.as_of, data, subject=subject, **attributes)
