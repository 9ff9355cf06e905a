"""From a ScaledJob as JSON to its two halves: a record for the core, and a blueprint for connectors."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from pydantic import ValidationError

from pipeline.records.problem import ProblemError
from pipeline.records.scaled_job import Rules, SavedStatus, ScaledJobRecord, TriggerRecord
from pipeline.specs.base import describe
from pipeline.specs.event import EventSettings
from pipeline.specs.kafka import KafkaSettings
from pipeline.specs.rabbitmq import RabbitSettings
from pipeline.specs.ranges import parse_ranges
from pipeline.specs.scaled_job import ScaledJobSpec, ScaledJobStatus
from pipeline.specs.trigger import Source, Trigger, TriggerSettings

PAUSE_ANNOTATIONS = ("jobtide.dev/paused", "autoscaling.keda.sh/paused")
_NOT_PAUSED = ("0", "f", "F", "false", "False", "FALSE")  # as in KEDA, anything else pauses
_CAPACITY_MAX = 2**31

TRIGGER_TYPES: dict[str, type[TriggerSettings]] = {
    "event": EventSettings,
    "kafka": KafkaSettings,
    "rabbitmq": RabbitSettings,
}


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


def read_scaled_job(manifest: dict[str, Any]) -> tuple[ScaledJobRecord, Blueprint | None]:
    """An invalid spec gives a record with a problem, and no blueprint."""
    metadata = manifest["metadata"]
    annotations = metadata.get("annotations") or {}
    identity: dict[str, Any] = {
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "generation": metadata.get("generation", 1),
        "paused": any(annotations.get(key, "false") not in _NOT_PAUSED for key in PAUSE_ANNOTATIONS),
        "saved": _read_status(manifest.get("status") or {}),
    }
    try:
        spec = _read_spec(manifest.get("spec") or {})
        triggers = tuple(_read_trigger(index, trigger) for index, trigger in enumerate(spec.triggers))
        record = ScaledJobRecord(**identity, rules=_rules(spec, triggers))
    except ProblemError as error:
        return ScaledJobRecord(**identity, problem=error.problem), None
    return record, Blueprint(record, spec, triggers, metadata.get("labels") or {}, annotations)


def _invalid(message: str) -> ProblemError:
    return ProblemError("InvalidSpec", message)


def _read_spec(raw: dict[str, Any]) -> ScaledJobSpec:
    try:
        spec = ScaledJobSpec.model_validate(raw)
    except ValidationError as error:
        raise _invalid(describe(error, "spec")) from None
    match spec.job_target_ref:
        case {"template": {"spec": {"containers": [dict(), *_]}}}:
            pass
        case _:
            raise _invalid("spec.jobTargetRef.template.spec.containers: must list at least one container")
    names = [trigger.name for trigger in spec.triggers if trigger.name]
    for name in names:
        if names.count(name) > 1:
            raise _invalid(f"spec.triggers: the name {name!r} is used twice")
    return spec


def _read_trigger(index: int, trigger: Trigger) -> TriggerBlueprint:
    path = f"spec.triggers[{index}]"
    model = TRIGGER_TYPES.get(trigger.type)
    if model is None:
        raise _invalid(f"{path}.type: {trigger.type!r} is not one of: {', '.join(TRIGGER_TYPES)}")
    if trigger.authentication_ref:
        raise _invalid(f"{path}.authenticationRef: not supported; name the Secret in secretTargetRef")
    keys = trigger.keys
    try:
        settings = model.model_validate(keys)
    except ValidationError as error:
        raise _invalid(describe(error, f"{path}.metadata")) from None
    referenced = [ref.parameter for ref in (*trigger.secret_target_ref, *trigger.config_map_target_ref)]
    for parameter in referenced:
        if Source.REFERENCE not in model.PARAMETERS.get(parameter, Source(0)):
            raise _invalid(f"{path}: a {trigger.type} trigger takes no parameter {parameter!r} by reference")
    for parameter in model.REQUIRED:
        from_env = f"{parameter}FromEnv" if Source.ENVIRONMENT in model.PARAMETERS[parameter] else None
        if parameter not in keys and from_env not in keys and parameter not in referenced:
            elsewhere = f", here or as {from_env}" if from_env else ""
            raise _invalid(f"{path}.metadata.{parameter}: required{elsewhere}")
    return TriggerBlueprint(f"{index}:{trigger.type}:{settings.queue}", trigger, settings)


def _rules(spec: ScaledJobSpec, triggers: tuple[TriggerBlueprint, ...]) -> Rules:
    # Room is counted in whole units, so that thirds of a Job add up to one. A message is never split.
    values = [max(Fraction(each.settings.target).limit_denominator(1000), Fraction(1)) for each in triggers]
    capacity = min(math.lcm(*(value.numerator for value in values)), _CAPACITY_MAX)
    scaling = spec.scaling_strategy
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
            )
            for each, value in zip(triggers, values, strict=True)
        ),
        template=hashlib.sha256(json.dumps(spec.job_target_ref, sort_keys=True).encode()).hexdigest()[:12],
        capacity=capacity,
        jobs_min=min(spec.min_replica_count, spec.max_replica_count),
        jobs_max=spec.max_replica_count,
        strategy=scaling.strategy,
        combination=scaling.multiple_scalers_calculation,
        claim_timeout_s=spec.claim_timeout,
        claimed_when=spec.claimed_when,
        successful_kept=spec.successful_jobs_history_limit,
        failed_kept=spec.failed_jobs_history_limit,
        rollout_immediate=(spec.rollout_strategy or spec.rollout.strategy) != "gradual",
        rollout_foreground=spec.rollout.propagation_policy == "foreground",
        polling_interval_s=float(spec.polling_interval),
        custom_deduction=scaling.custom_scaling_queue_length_deduction,
        custom_running_share=_share(scaling.custom_scaling_running_job_percentage),
        pending_pod_conditions=tuple(scaling.pending_pod_conditions),
    )


def _share(text: str) -> float | None:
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
    return SavedStatus(
        sequence=status.ledger.sequence,
        unclaimed=unclaimed,
        boot_s=status.ledger.boot_seconds,
        template=status.ledger.template,
        conditions=tuple(each.record for each in status.conditions),
    )
