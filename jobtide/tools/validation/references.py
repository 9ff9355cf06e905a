"""Warnings of the objects that are referred to, but aren't among those being judged."""

from collections.abc import Iterator
from typing import Any

from jobtide.connectors.kubernetes.references import quoted
from jobtide.pipeline.specs.faults import Path
from jobtide.pipeline.specs.trigger import AuthenticationRef
from jobtide.tools.validation.review import Review, Subject, mapping, mappings

_Reference = tuple[str, object, Path]  # kind, name, and where it is made


def warn_of_missing_sources(subject: Subject, review: Review, holder: dict[str, Any], path: Path) -> None:
    """`holder` is a trigger, or an authentication object's spec."""
    references = (
        (kind, ref.get("name"), (*path, key, index, "name"))
        for kind, key in (("Secret", "secretTargetRef"), ("ConfigMap", "configMapTargetRef"))
        for index, ref in mappings(holder.get(key))
    )
    _warn(subject, review, references)


def warn_of_missing_variables(subject: Subject, review: Review, pod: dict[str, Any], path: Path) -> None:
    _warn(subject, review, _environment(pod, path))


def warn_of_missing_authentication(
    subject: Subject, review: Review, ref: AuthenticationRef, path: Path
) -> None:
    _warn(subject, review, iter([(ref.kind, ref.name, path)]))
    found = review.find(ref.kind, ref.name, subject)
    if ref.kind == "ClusterTriggerAuthentication":
        subject.findings.warn(path, "this kind is read only under jobtide run --cluster-secrets NAMESPACE")
    elif found and found.namespace != subject.namespace:
        message = "only one of the two objects names a namespace; apply both to the same one"
        subject.findings.warn(path, message)


def _environment(pod: dict[str, Any], path: Path) -> Iterator[_Reference]:
    for group in ("initContainers", "containers"):
        for number, container in mappings(pod.get(group)):
            for index, source in mappings(container.get("envFrom")):
                yield from _required(source, "Ref", (*path, group, number, "envFrom", index))
            for index, variable in mappings(container.get("env")):
                source = mapping(variable.get("valueFrom"))
                yield from _required(source, "KeyRef", (*path, group, number, "env", index, "valueFrom"))


def _required(source: dict[str, Any], suffix: str, path: Path) -> Iterator[_Reference]:
    for kind, key in (("Secret", f"secret{suffix}"), ("ConfigMap", f"configMap{suffix}")):
        if (ref := mapping(source.get(key))) and not ref.get("optional"):
            yield kind, ref.get("name"), (*path, key, "name")


def _warn(subject: Subject, review: Review, references: Iterator[_Reference]) -> None:
    told = set()
    for kind, name, path in references:
        if isinstance(name, str) and (kind, name) not in told and not review.find(kind, name, subject):
            told.add((kind, name))
            subject.findings.warn(path, f"{kind} {quoted(name)} isn't in the file; make sure that it exists")
