"""All that is wrong with a ScaledJob's spec. `run` and `validate` both judge by this."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.dispatch import trigger_conflicts
from jobtide.pipeline.specs.faults import Fault, Path, faults_of
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.scaled_job import TRIGGERS_MAX, ScaledJobSpec
from jobtide.pipeline.specs.trigger import Source, Trigger, TriggerSettings, TriggerTypes

_STAND_INS: dict[str, Any] = {"jobTargetRef": {}, "triggers": [{"type": "unknown", "metadata": {}}]}


@dataclass(frozen=True, slots=True)
class Examined:
    """Where there are faults, the rest holds what could be read, so that checks can go on."""

    faults: list[Fault]
    spec: ScaledJobSpec = field(repr=False)  # a wrong field has its default
    triggers: dict[int, Trigger] = field(repr=False)  # by index
    settings: dict[int, TriggerSettings]


def examine(raw: dict[str, Any], types: TriggerTypes) -> Examined:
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
    faults += (*_dispatch_faults(examined), *_fit_faults(spec))
    if spec.target_wait is not None and spec.scaling_strategy.strategy != "exact":
        faults.append(
            Fault(("spec", "targetWait"), "needs the strategy exact, which knows which Jobs are idle")
        )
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
    if trigger.name and any(
        each.name == trigger.name for at, each in examined.triggers.items() if at < index
    ):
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


def _dispatch_faults(examined: Examined) -> Iterator[Fault]:
    spec = examined.spec
    if spec.dispatch is None:
        return
    if len(examined.triggers) > 1:
        yield Fault(("spec", "triggers"), "dispatch takes from one queue: give each its own ScaledJob")
    elif 0 in examined.settings:
        yield from trigger_conflicts(spec.dispatch, examined.triggers[0], examined.settings[0])
    if spec.parallelism_mode == "fit":
        yield Fault(("spec", "parallelismMode"), "must be fixed with dispatch, where a Job has one message")
    if spec.scaling_strategy.strategy != "exact":
        message = "must be exact with dispatch, which makes one Job a message"
        yield Fault(("spec", "scalingStrategy", "strategy"), message)


def _fit_faults(spec: ScaledJobSpec) -> Iterator[Fault]:
    if spec.parallelism_mode != "fit":
        return
    if spec.scaling_strategy.strategy != "exact":
        message = "fit needs the strategy exact; KEDA's formulas count whole Jobs"
        yield Fault(("spec", "parallelismMode"), message)
    for key in ("parallelism", "completions"):
        pods = spec.job_target_ref.get(key)
        if pods is not None and (type(pods) is not int or not 0 < pods <= INT32_MAX):
            yield Fault(("spec", "jobTargetRef", key), "must be a whole number above 0 under fit")
