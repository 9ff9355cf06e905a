"""A ScaledJob and its arrivals, as far as a recorded log shows them."""

from dataclasses import dataclass, field
from typing import Any

from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.errors import InputError
from jobtide.pipeline.codec.log_reader import CutShort, Segment
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.trigger import Evidence
from jobtide.pipeline.stage import Turn
from jobtide.tools.manifests.scaled_jobs import choose
from jobtide.tools.replay import log_items, log_name
from jobtide.tools.simulator.run import ARRIVALS_MAX, SPAN_MAX_S, Arrival
from jobtide.tools.simulator.world import scaled_job


@dataclass(slots=True)
class _History:
    record: ScaledJobRecord
    readings: dict[str, Reading] = field(default_factory=dict)
    batches: list[tuple[float, int]] = field(default_factory=list)  # time, messages


def read_recorded(log: str, name: str | None) -> tuple[dict[str, Any], list[Arrival]]:
    """Arrivals are the bells, or where there were none the rises. Several queues become one."""
    histories: dict[str, _History] = {}

    def note_arrivals(turn: Turn) -> None:
        history = histories.setdefault(f"{turn.namespace}/{turn.name}", _History(turn.record))
        history.record = history.record if turn.record.problem else turn.record
        for key, trigger in turn.state.triggers.items():
            if trigger.reading:
                count = _arrived(history.readings.get(key), trigger.reading)
                history.readings[key] = trigger.reading
                if count > 0:
                    history.batches.append((turn.now, count))

    engine = Engine(lambda _: [note_arrivals])
    for _, item in log_items(log):
        if isinstance(item, Segment):
            engine = Engine(lambda _: [note_arrivals], item.store)
        elif not isinstance(item, Decision | CutShort):
            engine.step(item)
    source = log_name(log)
    busy = [subject for subject, history in histories.items() if history.batches]
    if histories and not busy:
        raise InputError(f"{source}: no message arrives in it")
    history = histories[choose(source, busy, name)]
    first = history.batches[0][0]
    if (
        sum(count for _, count in history.batches) > ARRIVALS_MAX
        or history.batches[-1][0] - first > SPAN_MAX_S
    ):
        raise InputError(
            f"{source}: has more than {ARRIVALS_MAX:,} messages, or {SPAN_MAX_S // 86400} days of them"
        )
    arrivals = [Arrival(round(time - first, 6)) for time, count in history.batches for _ in range(count)]
    return _manifest(history.record), arrivals


def _arrived(before: Reading | None, reading: Reading) -> int:
    if before is None:
        return reading.ready
    if before.arrivals is None or reading.arrivals is None or (reading.gap_s is None and reading != before):
        return reading.ready - before.ready
    return reading.arrivals - before.arrivals


def _manifest(record: ScaledJobRecord) -> dict[str, Any]:
    rules = record.rules
    manifest = scaled_job(
        record.name,
        minReplicaCount=rules.jobs_min,
        minReplicaMode="buffer" if rules.buffer else "floor",
        maxReplicaCount=rules.jobs_max,
        claimTimeout=f"{rules.claim_timeout_s:f}s",
        claimedWhen=rules.claimed_when,
        pollingInterval=int(rules.polling_interval_s),
    )
    if rules.target_wait_s is not None:
        manifest["spec"]["targetWait"] = f"{rules.target_wait_s:f}s"
    levels = [name for name, each in TRIGGER_TYPES.built_in.items() if each.EVIDENCE is Evidence.LEVEL]
    trigger = next((each for each in rules.triggers if each.type not in levels), rules.triggers[0])
    manifest["spec"]["triggers"][0]["metadata"] |= {
        "value": trigger.value,
        "activationValue": trigger.activation,
    }
    return manifest
