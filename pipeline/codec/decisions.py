"""Decisions on the wire."""

from typing import Any

from jobtide.pipeline.codec.envelope import TYPE_PREFIX, encode, parse_time, source_of
from jobtide.pipeline.decisions import Decision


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
