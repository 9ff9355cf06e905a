"""A ScaledJob, KEDA's or jobtide's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from jobtide.connectors.queues import declaration
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.specs.crd import Schema, schema_of
from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.pipeline.specs.groups import KEDA_GROUP, with_keda_defaults
from jobtide.pipeline.specs.reading import examine, running_share
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import Source, Trigger
from jobtide.tools.validation.connections import check_connection
from jobtide.tools.validation.review import (
    Findings,
    Review,
    Subject,
    mapping,
    mappings,
    respelling,
    warn_of_missing_authentication,
    warn_of_missing_sources,
    warn_of_missing_variables,
)
from jobtide.tools.validation.shape import OPEN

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


async def check(subject: Subject, review: Review) -> None:
    findings, is_kedas = subject.findings, subject.group == KEDA_GROUP
    examined = subject.examined = examine(
        with_keda_defaults(subject.spec) if is_kedas else subject.spec, TRIGGER_TYPES
    )
    findings.errors(examined.faults)
    pod = mapping(mapping(examined.spec.job_target_ref.get("template")).get("spec"))
    _check_pod(findings, pod)
    warn_of_missing_variables(subject, review, pod, _POD)
    _warn_of_our_fields(subject, subject.spec, ("spec",))
    for index, trigger in examined.triggers.items():
        path: Path = ("spec", "triggers", index)
        if trigger.type in TRIGGER_TYPES:
            raw = subject.spec["triggers"][index]
            _warn_of_ignored_keys(findings, trigger, (*path, "metadata"))
            _warn_of_our_fields(subject, raw, path)
            warn_of_missing_sources(subject, review, raw, path)
            if ref := trigger.authentication_ref:
                warn_of_missing_authentication(subject, review, ref, (*path, "authenticationRef"))
            await check_connection(subject, review, examined, index)
    for index, settings in examined.settings.items():
        for path, message in declaration(settings).cautions():
            findings.warn(("spec", "triggers", index, "metadata", *path), message)
    for path, message in _cautions(examined.spec):
        findings.warn(path, message)


def _check_pod(findings: Findings, pod: dict[str, Any]) -> None:
    """What the API server asks of a Job beyond its schema, as far as people get it wrong."""
    if pod.get("restartPolicy") == "Always":
        findings.error((*_POD, "restartPolicy"), "must be Never or OnFailure in a Job")
    for group in ("initContainers", "containers"):
        for index, container in mappings(pod.get(group)):
            if not container.get("image"):
                findings.error((*_POD, group, index, "image"), "required; add it")


def _warn_of_our_fields(subject: Subject, holder: dict[str, Any], path: Path) -> None:
    for key in _OURS_ALONE if subject.group == KEDA_GROUP else ():
        if key in holder:
            subject.findings.warn((*path, key), "keda.sh has no such field; it counts once you migrate")


def _warn_of_ignored_keys(findings: Findings, trigger: Trigger, path: Path) -> None:
    model = TRIGGER_TYPES[trigger.type]
    known = [str(each.alias) for each in model.model_fields.values()]
    known += model.IGNORED_KEYS
    known += model.parameters_from(Source.METADATA)
    known += (f"{name}FromEnv" for name in model.parameters_from(Source.ENVIRONMENT))
    for key in trigger.keys:
        if key in known or model.model_config.get("extra") == "allow":
            continue
        if key.removesuffix("FromEnv") in model.parameters_from(Source.REFERENCE):
            fix = "put the value in a Secret, and name that in secretTargetRef"
            findings.warn((*path, key), f"ignored in metadata; {fix}")
        else:
            fix = respelling(key, known) or "remove it"
            findings.warn((*path, key), f"a {trigger.type} trigger has no such key, so it is ignored; {fix}")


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
