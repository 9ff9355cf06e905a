"""A ScaledJob, KEDA's or jobtide's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from jobtide.connectors.queues import TriggerType, declaration
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.specs.crd import Schema, schema_of
from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.pipeline.specs.groups import KEDA_GROUP, with_keda_defaults
from jobtide.pipeline.specs.reading import examine, running_share
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import AuthenticationRef, Source, Trigger
from jobtide.tools.validation.connections import check_connection
from jobtide.tools.validation.shape import OPEN
from jobtide.tools.validation.subject import (
    SOURCES,
    Reference,
    Subject,
    mapping,
    mappings,
    respelling,
    sources_of,
)

_POD: Path = ("spec", "jobTargetRef", "template", "spec")
_OURS_ALONE = (
    *("claimTimeout", "claimedWhen", "dispatch", "minReplicaMode", "parallelismMode", "workDeadline"),
    "targetWait",
    *("secretTargetRef", "configMapTargetRef", "podIdentity"),
)


@cache
def spec_schema() -> Schema:
    schema = schema_of(ScaledJobSpec)
    schema["properties"]["jobTargetRef"] = {"$ref": "JobSpec", OPEN: True}
    return schema


async def check(subject: Subject) -> None:
    spec = with_keda_defaults(subject.spec) if subject.group == KEDA_GROUP else subject.spec
    examined = subject.examined = examine(spec, TRIGGER_TYPES)
    subject.errors(examined.faults)
    pod = mapping(mapping(examined.spec.job_target_ref.get("template")).get("spec"))
    _check_pod(subject, pod)
    _warn_of_our_fields(subject, subject.spec, ("spec",))
    for index, trigger in examined.triggers.items():
        path: Path = ("spec", "triggers", index)
        if trigger.type in TRIGGER_TYPES:
            raw = subject.spec["triggers"][index]
            _warn_of_ignored_keys(subject, trigger, (*path, "metadata"))
            _warn_of_our_fields(subject, raw, path)
            subject.warn_of_missing(sources_of(raw, path))
            if ref := trigger.authentication_ref:
                _check_authentication(subject, ref, (*path, "authenticationRef"))
            await check_connection(subject, examined, index)
    for index, settings in examined.settings.items():
        for path, message in declaration(settings).cautions():
            subject.warn(("spec", "triggers", index, "metadata", *path), message)
    for path, message in _cautions(examined.spec):
        subject.warn(path, message)


def _check_pod(subject: Subject, pod: dict[str, Any]) -> None:
    """What the API server asks of a Job beyond its schema, as far as people get it wrong, and its sources."""
    if pod.get("restartPolicy") == "Always":
        subject.error((*_POD, "restartPolicy"), "must be Never or OnFailure in a Job")
    references: list[Reference] = []
    for group in ("initContainers", "containers"):
        for number, container in mappings(pod.get(group)):
            path = (*_POD, group, number)
            if not container.get("image"):
                subject.error((*path, "image"), "required; add it")
            for index, source in mappings(container.get("envFrom")):
                references += _required(source, "Ref", (*path, "envFrom", index))
            for index, variable in mappings(container.get("env")):
                source = mapping(variable.get("valueFrom"))
                references += _required(source, "KeyRef", (*path, "env", index, "valueFrom"))
    subject.warn_of_missing(references)


def _required(source: dict[str, Any], suffix: str, path: Path) -> Iterator[Reference]:
    for kind, prefix in SOURCES.items():
        if (ref := mapping(source.get(prefix + suffix))) and not ref.get("optional"):
            yield kind, ref.get("name"), (*path, prefix + suffix, "name")


def _check_authentication(subject: Subject, ref: AuthenticationRef, path: Path) -> None:
    subject.warn_of_missing([(ref.kind, ref.name, path)])
    if ref.kind == "ClusterTriggerAuthentication":
        subject.warn(path, "this kind is read only under jobtide run --cluster-secrets NAMESPACE")
    elif (found := subject.find(ref.kind, ref.name)) and found.namespace != subject.namespace:
        subject.warn(path, "only one of the two objects names a namespace; apply both to the same one")


def _warn_of_our_fields(subject: Subject, holder: dict[str, Any], path: Path) -> None:
    for key in _OURS_ALONE if subject.group == KEDA_GROUP else ():
        if key in holder:
            subject.warn((*path, key), "keda.sh has no such field; it counts once you migrate")


@cache
def _known_keys(model: type[TriggerType]) -> list[str]:
    keys = [*(str(each.alias) for each in model.model_fields.values()), *model.IGNORED_KEYS]
    from_env = (f"{name}FromEnv" for name in model.parameters_from(Source.ENVIRONMENT))
    return [*keys, *model.parameters_from(Source.METADATA), *from_env]


def _warn_of_ignored_keys(subject: Subject, trigger: Trigger, path: Path) -> None:
    known = _known_keys(model := TRIGGER_TYPES[trigger.type])
    for key in trigger.keys:
        if key in known or model.model_config.get("extra") == "allow":
            continue
        if key.removesuffix("FromEnv") in model.parameters_from(Source.REFERENCE):
            fix = "put the value in a Secret, and name that in secretTargetRef"
            subject.warn((*path, key), f"ignored in metadata; {fix}")
        else:
            fix = respelling(key, known) or "remove it"
            subject.warn((*path, key), f"a {trigger.type} trigger has no such key, so it is ignored; {fix}")


def _cautions(spec: ScaledJobSpec) -> Iterator[Fault]:
    """Specs that run, but seldom do what their author wants."""
    template, scaling = spec.job_target_ref, spec.scaling_strategy
    if spec.min_replica_count and template.get("activeDeadlineSeconds"):
        yield Fault(
            ("spec", "jobTargetRef", "activeDeadlineSeconds"),
            "runs while a warm Job (minReplicaCount) waits, so one that gets its message late is killed at"
            " work; use workDeadline, which runs from the claim",
        )
    parallelism, completions = template.get("parallelism"), template.get("completions")
    if spec.parallelism_mode == "fixed" and isinstance(parallelism, int) and parallelism > 1:
        pods = min(parallelism, completions) if isinstance(completions, int) else parallelism
        yield Fault(
            ("spec", "jobTargetRef", "parallelism"),
            f"each Job starts {pods} at once however little work waits, so up to"
            f" {pods * spec.max_replica_count} pods can run; parallelismMode: fit cuts a Job to its work",
        )
    if spec.min_replica_count > spec.max_replica_count:
        message = f"above maxReplicaCount, so it counts as {spec.max_replica_count}; lower it"
        yield Fault(("spec", "minReplicaCount"), message)
    if scaling.strategy == "custom" and running_share(scaling.custom_scaling_running_job_percentage) is None:
        yield Fault(
            ("spec", "scalingStrategy", "customScalingRunningJobPercentage"),
            'without a number here custom acts as default; give a fraction, such as "0.5"',
        )
