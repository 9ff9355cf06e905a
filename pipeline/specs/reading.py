"""From a ScaledJob as JSON to its faults, or to a record for the core and a blueprint for connectors."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import Any

from pydantic import ValidationError

from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.records.scaled_job import Retries, Rules, SavedStatus, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import FIT_PODS_MAX
from jobtide.pipeline.specs.dispatch import DispatchStatus, trigger_conflicts
from jobtide.pipeline.specs.faults import Fault, Path, faults_of, one_line
from jobtide.pipeline.specs.groups import is_kedas, with_keda_defaults
from jobtide.pipeline.specs.notation import INT32_MAX, parse_ranges
from jobtide.pipeline.specs.scaled_job import TRIGGERS_MAX, ScaledJobSpec, ScaledJobStatus
from jobtide.pipeline.specs.trigger import Source, Trigger, TriggerSettings, TriggerTypes

_MODE, _STRATEGY = ("spec", "parallelismMode"), ("spec", "scalingStrategy", "strategy")
_STAND_INS: dict[str, Any] = {"jobTargetRef": {}, "triggers": [{"type": "unknown", "metadata": {}}]}
KEDA_PAUSE_ANNOTATION = "autoscaling.keda.sh/paused"
PAUSE_ANNOTATIONS = ("jobtide.dev/paused", KEDA_PAUSE_ANNOTATION)
_NOT_PAUSED = ("0", "f", "F", "false", "False", "FALSE")  # as in KEDA, anything else pauses
_CAPACITY_MAX = 2**31
_FAULTS_TOLD_MAX = 10  # in a condition


@dataclass(frozen=True, slots=True)
class Examined:
    """Where there are faults, the rest holds what could be read, so that checks can go on."""

    faults: list[Fault]
    spec: ScaledJobSpec = field(repr=False)  # a wrong field has its default
    triggers: dict[int, Trigger] = field(repr=False)  # by index
    settings: dict[int, TriggerSettings]


def examine(raw: dict[str, Any], types: TriggerTypes) -> Examined:
    """All that is wrong with a spec. `run` and `validate` both judge by this."""
    faults = []
    try:
        spec = ScaledJobSpec.model_validate(raw)
        triggers = dict(enumerate(spec.triggers))
    except ValidationError as error:
        faults = faults_of(error, ("spec",))
        wrong = {fault.path[1] for fault in faults}
        spec = ScaledJobSpec.model_validate(_STAND_INS | {key: raw[key] for key in raw if key not in wrong})
        triggers = _readable_triggers(raw.get("triggers"))
    examined = Examined(faults, spec, triggers, {})
    if not has_container(spec) and isinstance(raw.get("jobTargetRef"), dict):
        path = ("spec", "jobTargetRef", "template", "spec", "containers")
        faults.append(Fault(path, "must list at least one container"))
    for index in triggers:
        _examine_trigger(index, examined, types)
    faults += _conflicts(examined)
    return examined


def has_container(spec: ScaledJobSpec) -> bool:
    match spec.job_target_ref:
        case {"template": {"spec": {"containers": [dict(), *_]}}}:
            return True
    return False


def _readable_triggers(raw: object) -> dict[int, Trigger]:
    triggers = {}
    for index, each in enumerate(raw[:TRIGGERS_MAX] if isinstance(raw, list) else ()):
        with suppress(ValidationError):
            triggers[index] = Trigger.model_validate(each)
    return triggers


def _examine_trigger(index: int, examined: Examined, types: TriggerTypes) -> None:
    path, trigger, faults = ("spec", "triggers", index), examined.triggers[index], examined.faults
    if trigger.name and trigger.name in (each.name for at, each in examined.triggers.items() if at < index):
        faults.append(Fault((*path, "name"), f"the name {trigger.name!r:.80} is used twice; change one"))
    try:
        model = types[trigger.type]
    except KeyError:
        faults.append(Fault((*path, "type"), f"{trigger.type!r:.80} is not one of: {', '.join(types)}"))
        return
    except ProblemError as error:
        faults.append(Fault((*path, "type"), str(error)))
        return
    try:
        examined.settings[index] = model.model_validate(trigger.keys)
    except ValidationError as error:
        faults += faults_of(error, (*path, "metadata"))
    faults += _parameter_faults(path, trigger, model)


def _parameter_faults(path: Path, trigger: Trigger, model: type[TriggerSettings]) -> Iterator[Fault]:
    given = list(trigger.keys)
    referable = model.parameters_from(Source.REFERENCE)
    for key, refs in trigger.references.items():
        for index, ref in enumerate(refs):
            given.append(ref.parameter)
            if ref.parameter not in referable:
                fix = f"use one of {', '.join(referable)}" if referable else "remove it"
                message = f"a {trigger.type} trigger takes no parameter {ref.parameter!r:.80} by reference"
                yield Fault((*path, key, index, "parameter"), f"{message}; {fix}")
    given += referable if trigger.authentication_ref else ()
    for parameter in model.REQUIRED:
        from_env = f"{parameter}FromEnv" if Source.ENVIRONMENT in model.PARAMETERS[parameter] else None
        if parameter not in given and from_env not in given:
            elsewhere = f", here or as {from_env}" if from_env else ""
            by_reference = ", or name a Secret in secretTargetRef" if parameter in referable else ""
            yield Fault((*path, "metadata", parameter), f"required{elsewhere}{by_reference}")


def _conflicts(examined: Examined) -> Iterator[Fault]:
    """What dispatch, fit and targetWait can't be combined with."""
    spec = examined.spec
    is_exact, fits = spec.scaling_strategy.strategy == "exact", spec.parallelism_mode == "fit"
    if spec.dispatch:
        if len(examined.triggers) > 1:
            yield Fault(("spec", "triggers"), "dispatch takes from one queue: give each its own ScaledJob")
        elif 0 in examined.settings:
            yield from trigger_conflicts(spec.dispatch, examined.triggers[0], examined.settings[0])
        if fits:
            yield Fault(_MODE, "must be fixed with dispatch, where a Job has one message")
        if not is_exact:
            yield Fault(_STRATEGY, "must be exact with dispatch, which makes one Job a message")
    if fits and not is_exact:
        yield Fault(_MODE, "fit needs the strategy exact; KEDA's formulas count whole Jobs")
    for key in ("parallelism", "completions") if fits else ():
        pods = spec.job_target_ref.get(key)
        if pods is not None and (type(pods) is not int or not 0 < pods <= INT32_MAX):
            yield Fault(("spec", "jobTargetRef", key), "must be a whole number above 0 under fit")
    if spec.target_wait is not None and not is_exact:
        yield Fault(("spec", "targetWait"), "needs the strategy exact, which knows which Jobs are idle")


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
