"""From KEDA's manifests to jobtide's: the new objects, what changes, and how to be rid of the old ones."""

from collections.abc import Iterator
from typing import Any

from jobtide.connectors.kubernetes.resources import TAKEOVER_ANNOTATION
from jobtide.connectors.queues import declaration
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.groups import GROUP, KEDA_GROUP, VERSION, with_keda_defaults
from jobtide.pipeline.specs.reading import KEDA_PAUSE_ANNOTATION, Examined, pauses, running_share
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import AuthenticationSpec, EnvRef, Source, TargetRef, Trigger
from jobtide.tools.validation.subject import Subject, mapping, mappings

# On an object that was read from a cluster, these speak of the old one.
_STALE_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
    KEDA_PAUSE_ANNOTATION,
    TAKEOVER_ANNOTATION,
)
_KEPT = "kept, so KEDA's CRD and this object must stay in the cluster"
_CHANGES = """\
What changes for every ScaledJob:
  - New work and freed room start Jobs at once, and not at the next poll.
  - Jobs and pods are labelled jobtide.dev/scaledjob, not scaledjob.keda.sh/name. Metrics have other names.
  - Pods get Cluster Autoscaler's and Karpenter's do-not-evict marks, unless the template sets them.
  - KEDA's formula is kept. With scalingStrategy.strategy: exact, each message gets one Job; jobtide simulate
    compares them."""

_STEPS = """\
A plain delete of the old object deletes its running Jobs, and so does pruning. To keep them:
  1. Pause it, and keep Argo CD and Flux from pruning it (under GitOps, commit and sync these first):
{annotate}
  2. Once its Jobs have taken their messages, apply the new manifests. The new object counts only its own
     Jobs, so until the old ones end they come on top of maxReplicaCount.
  3. If KEDA's operator is gone, remove its finalizer first, or the delete never ends:
{patch}
  4. Delete it, leaving its Jobs. Finished ones are then yours to delete (label scaledjob.keda.sh/name):
{delete}"""

_COMMANDS = {
    "annotate": "--overwrite autoscaling.keda.sh/paused=true jobtide.dev/takeover-"
    " argocd.argoproj.io/sync-options=Prune=false kustomize.toolkit.fluxcd.io/prune=disabled",
    "patch": """--type=merge --patch='{"metadata":{"finalizers":null}}'""",
    "delete": "--cascade=orphan",
}


def migratable(subjects: list[Subject]) -> list[Subject]:
    kedas = (each for each in subjects if (each.group, each.kind) == (KEDA_GROUP, "ScaledJob"))
    return [each for each in kedas if not each.wrong]


def migrate_objects(subjects: list[Subject]) -> list[dict[str, Any]]:
    """All others come along: under GitOps, an object that leaves its file is deleted."""
    objects = {subject: subject.document.value for subject in subjects}
    inlined = []
    for subject in migratable(subjects):
        examined = subject.examined
        assert examined
        results = [_inline_credentials(subject, *each) for each in examined.triggers.items()]
        inlined += [authentication for _, authentication in results if authentication]
        objects[subject] = {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": "ScaledJob",
            "metadata": _metadata(subject),
            "spec": _spec(subject.spec, examined.spec) | {"triggers": [trigger for trigger, _ in results]},
        }
        for path, message in _changes(examined):
            subject.warn(path, message)
    named = {
        subject.find(str(ref.get("kind") or "TriggerAuthentication"), str(ref.get("name")))
        for subject, value in objects.items()
        for _, trigger in mappings(mapping(value.get("spec")).get("triggers"))
        if (ref := mapping(trigger.get("authenticationRef")))
    }
    for authentication in dict.fromkeys(inlined):
        if authentication not in named:
            del objects[authentication]
            message = "left out, as its references are in the triggers now; keep it if another file names it"
            authentication.warn(("kind",), message)
    return list(objects.values())


def _metadata(subject: Subject) -> dict[str, Any]:
    given = subject.metadata.get("annotations", {})
    annotations = {key: value for key, value in given.items() if key not in _STALE_ANNOTATIONS}
    # One that was taken over is paused only to keep KEDA off it.
    if pauses(given, KEDA_PAUSE_ANNOTATION) and given.get(TAKEOVER_ANNOTATION) != "true":
        annotations[f"{GROUP}/paused"] = "true"
        message = f"the new object is paused too, by {GROUP}/paused; remove that annotation to start it"
        subject.warn(("metadata", "annotations", KEDA_PAUSE_ANNOTATION), message)
    kept = {key: subject.metadata.get(key) for key in ("name", "namespace", "labels")}
    return {key: value for key, value in (kept | {"annotations": annotations}).items() if value}


def _spec(given: dict[str, Any], model: ScaledJobSpec) -> dict[str, Any]:
    spec = with_keda_defaults(given)
    strategy = spec.pop("rolloutStrategy", None) or spec["rollout"]["strategy"]
    spec["rollout"] |= {"strategy": "gradual" if strategy == "gradual" else "immediate"}
    # The same here as in KEDA, but they decide how many Jobs there are, and when.
    return spec | {"pollingInterval": model.polling_interval, "maxReplicaCount": model.max_replica_count}


class _CannotInlineError(Exception):
    """Says why, and what to do."""


def _inline_credentials(
    subject: Subject, index: int, trigger: Trigger
) -> tuple[dict[str, Any], Subject | None]:
    """The trigger with references of its own, and the object that it no longer needs. No value is copied."""
    raw, path = subject.spec["triggers"][index], ("spec", "triggers", index, "authenticationRef")
    if not (ref := trigger.authentication_ref):
        return raw, None
    found = subject.find(ref.kind, ref.name)
    try:
        if ref.kind == "ClusterTriggerAuthentication":
            raise _CannotInlineError("its Secrets are in another namespace, which a trigger can't name")
        if found is None:
            raise _CannotInlineError("give migrate its file too, to have its references moved here")
        if found.wrong:
            raise _CannotInlineError("mend its errors, to have its references moved here")
        inlined = _inline(subject, raw, trigger, AuthenticationSpec.model_validate(found.spec))
    except _CannotInlineError as why:
        subject.warn(path, f"{_KEPT}; {why}")
        return raw, None
    if inlined.keys() & trigger.references.keys():
        message = "moved into the trigger, where a missing Secret or key is an error; KEDA went on without it"
        subject.warn(path, message)
    return inlined, found


def _inline(
    subject: Subject, raw: dict[str, Any], trigger: Trigger, authentication: AuthenticationSpec
) -> dict[str, Any]:
    sources = TRIGGER_TYPES[trigger.type].PARAMETERS
    own = [ref.parameter for refs in trigger.references.values() for ref in refs]
    # An object may be shared with other types of trigger, each of which ignores what it doesn't know.
    wanted = [name for name in sources if Source.REFERENCE in sources[name] and name not in own]
    metadata = dict(raw["metadata"])

    def usable(kind: str, refs: list[TargetRef]) -> list[TargetRef]:
        asked = (ref for ref in refs if ref.parameter in wanted)
        return [ref for ref in asked if not _lacks(subject.find(kind, ref.name), ref.key)]

    lists = {
        "secretTargetRef": usable("Secret", authentication.secret_target_ref),
        "configMapTargetRef": usable("ConfigMap", authentication.config_map_target_ref),
    }
    served = [ref.parameter for refs in lists.values() for ref in refs]
    for variable in authentication.env:
        if variable.parameter in wanted and variable.parameter not in served:
            container = _container(subject, variable.container_name)
            is_source = container is _container(subject, subject.spec.get("envSourceContainerName", ""))
            takes_variable = Source.ENVIRONMENT in sources[variable.parameter]
            if is_source and takes_variable and _may_set(container, variable):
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


def _changes(examined: Examined) -> Iterator[Fault]:
    """Where one ScaledJob will behave differently than under KEDA. What holds for all is in `advice`."""
    spec = examined.spec
    yield from _limits(spec)
    if (spec.rollout_strategy or spec.rollout.strategy) != "gradual":
        yield Fault(
            ("spec", "rolloutStrategy" if spec.rollout_strategy else "rollout"),
            "immediate deletes working Jobs when jobTargetRef changes, and no longer on other edits;"
            " gradual lets them finish",
        )
    for index, settings in examined.settings.items():
        for path, message in declaration(settings).changes_from_keda():
            yield Fault(("spec", "triggers", index, "metadata", *path), message)


def _limits(spec: ScaledJobSpec) -> Iterator[Fault]:
    least, most, scaling = spec.min_replica_count, spec.max_replica_count, spec.scaling_strategy
    path = ("spec", "maxReplicaCount")
    if least and "max_replica_count" not in spec.model_fields_set:
        yield Fault(path, f"{most} now includes the warm Jobs; raise it to {least + most} for KEDA's total")
    elif least > most:
        yield Fault(path, f"there are never more than {most} Jobs; KEDA ran up to {2 * most}")
    share = running_share(scaling.custom_scaling_running_job_percentage)
    is_custom = scaling.strategy == "custom"
    if is_custom and share is not None and (share < 1 or scaling.custom_scaling_queue_length_deduction < 0):
        yield Fault(
            path, f"there are never more than {most} Jobs; under KEDA this custom formula could pass it"
        )


def advice(old: list[Subject]) -> str:
    """Their names are valid, and so safe in a shell."""
    targets = [f"{each.name} --namespace={each.namespace}" if each.namespace else each.name for each in old]
    commands = {
        verb: "\n".join(f"       kubectl {verb} scaledjobs.keda.sh {target} {flags}" for target in targets)
        for verb, flags in _COMMANDS.items()
    }
    return f"\n{_CHANGES}\n\n{_STEPS.format_map(commands)}"
