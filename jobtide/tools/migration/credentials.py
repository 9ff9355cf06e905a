"""From a trigger's `authenticationRef` to references of its own. No value is ever copied."""

from typing import Any

from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.specs.authentication import AuthenticationSpec, EnvRef
from jobtide.pipeline.specs.trigger import Source, TargetRef, Trigger
from jobtide.tools.validation.review import Review, Subject, mapping, mappings

_KEPT = "kept, so KEDA's CRD and this object must stay in the cluster"


class _CannotInlineError(Exception):
    """Says why, and what to do."""


def inline_credentials(subject: Subject, review: Review, index: int) -> tuple[dict[str, Any], Subject | None]:
    """The trigger, and the authentication object that it no longer needs."""
    raw, path = subject.spec["triggers"][index], ("spec", "triggers", index, "authenticationRef")
    trigger = Trigger.model_validate(raw)
    if not (ref := trigger.authentication_ref):
        return raw, None
    found = review.find(ref.kind, ref.name, subject)
    try:
        if ref.kind == "ClusterTriggerAuthentication":
            raise _CannotInlineError("its Secrets are in another namespace, which a trigger can't name")
        if found is None:
            raise _CannotInlineError("give migrate its file too, to have its references moved here")
        if found.findings.has_errors:
            raise _CannotInlineError("mend its errors, to have its references moved here")
        inlined = _inline(subject, review, raw, AuthenticationSpec.model_validate(found.spec))
    except _CannotInlineError as why:
        subject.findings.warn(path, f"{_KEPT}; {why}")
        return raw, None
    if inlined.keys() & trigger.references.keys():
        message = "moved into the trigger, where a missing Secret or key is an error; KEDA went on without it"
        subject.findings.warn(path, message)
    return inlined, found


def _inline(
    subject: Subject, review: Review, raw: dict[str, Any], authentication: AuthenticationSpec
) -> dict[str, Any]:
    trigger = Trigger.model_validate(raw)
    sources = TRIGGER_TYPES[trigger.type].PARAMETERS
    own = [ref.parameter for refs in trigger.references.values() for ref in refs]
    # An object may be shared with other types of trigger, each of which ignores what it doesn't know.
    wanted = [name for name in sources if Source.REFERENCE in sources[name] and name not in own]
    metadata = dict(raw["metadata"])
    lists: dict[str, list[TargetRef]] = {"secretTargetRef": [], "configMapTargetRef": []}
    for kind, key, refs in (
        ("Secret", "secretTargetRef", authentication.secret_target_ref),
        ("ConfigMap", "configMapTargetRef", authentication.config_map_target_ref),
    ):
        lists[key] += (
            ref
            for ref in refs
            if ref.parameter in wanted and not _lacks(review.find(kind, ref.name, subject), ref.key)
        )
    served = [ref.parameter for refs in lists.values() for ref in refs]
    for variable in authentication.env:
        if variable.parameter in wanted and variable.parameter not in served:
            container = _container(subject, variable.container_name)
            is_source = container is _container(subject, subject.spec.get("envSourceContainerName", ""))
            if (
                is_source
                and Source.ENVIRONMENT in sources[variable.parameter]
                and _may_set(container, variable)
            ):
                metadata[f"{variable.parameter}FromEnv"] = variable.name
            else:
                key, ref = _source_of(variable, container)
                lists[key].append(ref)
    rest = {key: value for key, value in raw.items() if key != "authenticationRef"}
    moved = {
        key: [ref.model_dump() for ref in refs] + raw.get(key, []) for key, refs in lists.items() if refs
    }
    if (identity := authentication.pod_identity) and identity.provider != "none":
        rest.setdefault("podIdentity", identity.model_dump(by_alias=True, exclude_unset=True))
    return rest | {"metadata": metadata} | moved


def _lacks(source: Subject | None, key: str) -> bool:
    """Then KEDA ran without the parameter."""
    return source is not None and all(
        key not in mapping(source.value.get(each)) for each in ("data", "stringData")
    )


def _container(subject: Subject, name: str) -> dict[str, Any]:
    containers = subject.spec["jobTargetRef"]["template"]["spec"]["containers"]
    return next((each for _, each in mappings(containers) if name in ("", each["name"])), {})


def _may_set(container: dict[str, Any], variable: EnvRef) -> bool:
    return "envFrom" in container or any(each["name"] == variable.name for each in container.get("env", ()))


def _source_of(variable: EnvRef, container: dict[str, Any]) -> tuple[str, TargetRef]:
    match {each["name"]: each.get("valueFrom") for each in container.get("env", ())}.get(variable.name):
        case {"secretKeyRef": {"name": name, "key": key}}:
            return "secretTargetRef", TargetRef(parameter=variable.parameter, name=name, key=key)
        case {"configMapKeyRef": {"name": name, "key": key}}:
            return "configMapTargetRef", TargetRef(parameter=variable.parameter, name=name, key=key)
    raise _CannotInlineError(f"it takes {variable.parameter} from a variable; put that in a Secret instead")
