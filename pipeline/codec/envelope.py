"""The part that all our CloudEvents share, and decisions on the wire."""

from datetime import UTC, datetime
from typing import Any

import orjson

from jobtide.pipeline.decisions import Decision

TYPE_PREFIX = "dev.jobtide."


def encode(type: str, id: str, source: str, time: float, data: object, **attributes: Any) -> bytes:
    return orjson.dumps(
        {
            "specversion": "1.0",
            "id": id,
            "source": source,
            "type": TYPE_PREFIX + type,
            "time": format_time(time),
            **attributes,
            "data": data,
        }
    )


def source_of(run: str) -> str:
    return f"/jobtide/{run}"


def format_time(time: float) -> str:
    """Exact for a time in whole microseconds, which is all that clocks here give."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    return seconds(datetime.fromisoformat(text))


def seconds(moment: datetime) -> float:
    """A time with no zone is in UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def run_of(decision: Decision) -> str:
    """The process that made it. Sequence numbers count within one."""
    return decision.id.rpartition("-")[0]


def encode_decision(decision: Decision) -> bytes:
    return encode(
        decision.type,
        decision.id,
        source_of(run_of(decision)),
        decision.time,
        decision.data,
        subject=decision.subject,
        sequence=decision.sequence,
        mode=decision.mode,
    )


def decode_decision(envelope: Any) -> Decision:
    """Raises ValueError for anything else."""
    match envelope:
        case {
            "id": str(id),
            "type": str(type),
            "time": str(time),
            "subject": str(subject),
            "sequence": int(sequence),
            "mode": "live" | "dry-run" | "shadow" | "replay" as mode,
            "data": dict(data),
        } if type.startswith(TYPE_PREFIX):
            return Decision(
                id, sequence, parse_time(time), mode, type.removeprefix(TYPE_PREFIX), subject, data
            )
    raise ValueError("not a decision")


def routing_key(type: str, subject: str) -> str:
    """Such as `jobs.create.<namespace>.<name>` or `node.cordon.<node>`, within AMQP's 255 bytes."""
    return f"{type}.{subject.replace('/', '.')}".encode()[:255].decode(errors="ignore")
