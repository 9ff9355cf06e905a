"""A ScaledJob, KEDA's or jobtide's."""

from functools import cache
from typing import Any

from jobtide.connectors.queues import declaration
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.specs.crd import Schema, schema_of
from jobtide.pipeline.specs.examining import Examined, examine
from jobtide.pipeline.specs.faults import Path
from jobtide.pipeline.specs.keda import is_kedas, with_keda_defaults
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import Source, Trigger
from jobtide.tools.validation.cautions import cautions
from jobtide.tools.validation.connections import check_connection
from jobtide.tools.validation.findings import Findings, respelling
from jobtide.tools.validation.references import (
    warn_of_missing_authentication,
    warn_of_missing_sources,
    warn_of_missing_variables,
)
from jobtide.tools.validation.review import Review, Subject, mapping, mappings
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


def examine_subject(subject: Subject) -> Examined:
    return examine(
        with_keda_defaults(subject.spec) if is_kedas(subject.value) else subject.spec, TRIGGER_TYPES
    )


def check(subject: Subject, review: Review) -> None:
    findings, examined = subject.findings, examine_subject(subject)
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
            check_connection(subject, review, examined, index)
    for index, settings in examined.settings.items():
        for path, message in declaration(settings).cautions():
            findings.warn(("spec", "triggers", index, "metadata", *path), message)
    for path, message in cautions(examined.spec):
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
    for key in _OURS_ALONE if is_kedas(subject.value) else ():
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
