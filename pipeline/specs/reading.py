"""From a ScaledJob as JSON to its two halves: a record for the core, and a blueprint for connectors."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import Any

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import Retries, Rules, SavedStatus, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import FIT_PODS_MAX
from jobtide.pipeline.specs.dispatch import DispatchStatus
from jobtide.pipeline.specs.examining import examine
from jobtide.pipeline.specs.faults import one_line
from jobtide.pipeline.specs.groups import is_kedas, with_keda_defaults
from jobtide.pipeline.specs.notation import INT32_MAX, parse_ranges
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec, ScaledJobStatus
from jobtide.pipeline.specs.trigger import Trigger, TriggerSettings, TriggerTypes

KEDA_PAUSE_ANNOTATION = "autoscaling.keda.sh/paused"
PAUSE_ANNOTATIONS = ("jobtide.dev/paused", KEDA_PAUSE_ANNOTATION)
_NOT_PAUSED = ("0", "f", "F", "false", "False", "FALSE")  # as in KEDA, anything else pauses
_CAPACITY_MAX = 2**31
_FAULTS_TOLD_MAX = 10  # in a condition


@dataclass(frozen=True, slots=True)
class TriggerBlueprint:
    key: str
    trigger: Trigger = field(repr=False)
    settings: TriggerSettings


@dataclass(frozen=True, slots=True)
class Blueprint:
    """A valid ScaledJob in full. It may hold credentials, so it never enters the core."""

    record: ScaledJobRecord
    spec: ScaledJobSpec = field(repr=False)
    triggers: tuple[TriggerBlueprint, ...]
    labels: dict[str, str] = field(repr=False)
    annotations: dict[str, str] = field(repr=False)
    created_at: float = 0.0


def split_scaled_job(
    manifest: dict[str, Any], types: TriggerTypes
) -> tuple[ScaledJobRecord, Blueprint | None]:
    """An invalid spec gives a record with a problem, and no blueprint."""
    metadata = manifest["metadata"]
    annotations = metadata.get("annotations") or {}
    identity: dict[str, Any] = {
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "generation": metadata.get("generation", 1),
        "paused": any(pauses(annotations, key) for key in PAUSE_ANNOTATIONS),
        "saved": _read_status(manifest.get("status") or {}),
    }
    raw = manifest.get("spec") or {}
    examined = examine(with_keda_defaults(raw) if is_kedas(manifest) else raw, types)
    if examined.faults:
        problem = Problem("InvalidSpec", one_line(examined.faults[:_FAULTS_TOLD_MAX]))
        return ScaledJobRecord(**identity, problem=problem), None
    spec = examined.spec
    triggers = tuple(
        TriggerBlueprint(f"{index}:{trigger.type}:{settings.queue}", trigger, settings)
        for (index, settings), trigger in zip(examined.settings.items(), spec.triggers, strict=True)
    )
    record = ScaledJobRecord(**identity, rules=_rules(spec, triggers))
    created = metadata.get("creationTimestamp")
    created_at = datetime.fromisoformat(created).timestamp() if isinstance(created, str) else 0.0
    return record, Blueprint(record, spec, triggers, metadata.get("labels") or {}, annotations, created_at)


def pauses(annotations: dict[str, str], key: str) -> bool:
    return annotations.get(key, "false") not in _NOT_PAUSED


def _rules(spec: ScaledJobSpec, triggers: tuple[TriggerBlueprint, ...]) -> Rules:
    # Room is counted in whole units, so that thirds of a Job add up to one. A message is never split.
    targets = (1 if each.settings.gives_level else each.settings.target for each in triggers)
    values = [max(Fraction(target).limit_denominator(1000), Fraction(1)) for target in targets]
    capacity = min(math.lcm(*(value.numerator for value in values)), _CAPACITY_MAX)
    scaling, retry = spec.scaling_strategy, spec.dispatch and spec.dispatch.retry
    return Rules(
        triggers=tuple(
            TriggerRecord(
                key=each.key,
                type=each.trigger.type,
                queue=each.settings.queue,
                value=each.settings.target,
                activation=each.settings.activation,
                weight=max(1, int(capacity / value)),
                reported=each.settings.REPORTED,
                counts_unacked=each.settings.counts_unacked,
                commits_expire=each.settings.COMMITS_EXPIRE,
                long_polls=each.settings.LONG_POLLS,
            )
            for each, value in zip(triggers, values, strict=True)
        ),
        has_levels=any(each.settings.gives_level for each in triggers),
        template=hashlib.sha256(json.dumps(spec.job_target_ref, sort_keys=True).encode()).hexdigest()[:12],
        capacity=capacity,
        jobs_min=min(spec.min_replica_count, spec.max_replica_count),
        jobs_max=spec.max_replica_count,
        strategy="dispatch" if spec.dispatch else scaling.strategy,
        combination=scaling.multiple_scalers_calculation,
        claim_timeout_s=spec.claim_timeout,
        claimed_when=spec.claimed_when,
        successful_kept=spec.successful_jobs_history_limit,
        failed_kept=spec.failed_jobs_history_limit,
        rollout_immediate=(spec.rollout_strategy or spec.rollout.strategy) != "gradual",
        rollout_foreground=spec.rollout.propagation_policy == "foreground",
        polling_interval_s=float(spec.polling_interval),
        custom_deduction=scaling.custom_scaling_queue_length_deduction,
        custom_running_share=running_share(scaling.custom_scaling_running_job_percentage),
        pending_pod_conditions=tuple(scaling.pending_pod_conditions),
        buffer=spec.min_replica_mode == "buffer",
        work_deadline_s=spec.work_deadline,
        fit_pods_max=_fit_pods_max(spec) if spec.parallelism_mode == "fit" else 0,
        target_wait_s=spec.target_wait,
        retries=Retries(retry.attempts, retry.delay, retry.max_delay) if retry else Retries(),
        is_ordered=bool(spec.dispatch and spec.dispatch.order_by),
    )


def _fit_pods_max(spec: ScaledJobSpec) -> int:
    template = spec.job_target_ref
    return int(min(template.get("parallelism") or 1, template.get("completions") or INT32_MAX, FIT_PODS_MAX))


def running_share(text: str) -> float | None:
    """As in KEDA, what isn't a number turns `custom` into `default`."""
    try:
        share = float(text)
    except ValueError:
        return None
    return share if abs(share) < _CAPACITY_MAX else None


def _read_status(raw: dict[str, Any]) -> SavedStatus:
    """A status that can't be read costs only precision: the Jobs themselves say most of it."""
    try:
        status = ScaledJobStatus.model_validate(raw)
        unclaimed = parse_ranges(status.ledger.unclaimed)
    except ValueError:
        return SavedStatus()
    done = status.dispatch or DispatchStatus()
    return SavedStatus(
        sequence=status.ledger.sequence,
        unclaimed=unclaimed,
        boot_s=status.ledger.boot_seconds,
        template=status.ledger.template,
        conditions=status.conditions,
        failing_job=status.failing_job or "",
        tally=(done.succeeded, done.retried, done.dead_lettered, done.duplicates),
        warm=status.warm.size if status.warm else 0,
        start_s=status.warm.start_seconds if status.warm else 0.0,
        stopped_template=done.stopped_template or "",
    )
