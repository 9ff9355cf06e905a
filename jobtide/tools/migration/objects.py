"""The objects that take the place of KEDA's manifests."""

from typing import Any

from jobtide.connectors.kubernetes.resources import TAKEOVER_ANNOTATION
from jobtide.pipeline.specs.base import GROUP, VERSION
from jobtide.pipeline.specs.keda import KEDA_GROUP, with_keda_defaults
from jobtide.pipeline.specs.reading import KEDA_PAUSE_ANNOTATION, pauses
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.tools.migration.changes import changes
from jobtide.tools.migration.credentials import inline_credentials
from jobtide.tools.validation.review import Review, Subject, mapping, mappings
from jobtide.tools.validation.scaled_job import examine_subject

# On an object that was read from a cluster, these speak of the old one.
_STALE_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
    KEDA_PAUSE_ANNOTATION,
    TAKEOVER_ANNOTATION,
)


def migratable(review: Review) -> list[Subject]:
    kedas = (each for each in review.subjects if (each.group, each.kind) == (KEDA_GROUP, "ScaledJob"))
    return [each for each in kedas if not each.findings.has_errors]


def migrate_objects(review: Review) -> list[dict[str, Any]]:
    """All others come along: under GitOps, an object that leaves its file is deleted."""
    objects = {subject: subject.document.value for subject in review.subjects}
    inlined = []
    for subject in migratable(review):
        results = [
            inline_credentials(subject, review, index) for index in range(len(subject.spec["triggers"]))
        ]
        inlined += [authentication for _, authentication in results if authentication]
        objects[subject] = {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": "ScaledJob",
            "metadata": _metadata(subject),
            "spec": _spec(subject.spec) | {"triggers": [trigger for trigger, _ in results]},
        }
        for path, message in changes(examine_subject(subject)):
            subject.findings.warn(path, message)
    named = {
        review.find(str(ref.get("kind") or "TriggerAuthentication"), str(ref.get("name")), subject)
        for subject, value in objects.items()
        for _, trigger in mappings(mapping(value.get("spec")).get("triggers"))
        if (ref := mapping(trigger.get("authenticationRef")))
    }
    for authentication in dict.fromkeys(inlined):
        if authentication not in named:
            del objects[authentication]
            message = "left out, as its references are in the triggers now; keep it if another file names it"
            authentication.findings.warn(("kind",), message)
    return list(objects.values())


def _metadata(subject: Subject) -> dict[str, Any]:
    given = subject.metadata.get("annotations", {})
    annotations = {key: value for key, value in given.items() if key not in _STALE_ANNOTATIONS}
    # One that was taken over is paused only to keep KEDA off it.
    if pauses(given, KEDA_PAUSE_ANNOTATION) and given.get(TAKEOVER_ANNOTATION) != "true":
        annotations[f"{GROUP}/paused"] = "true"
        message = f"the new object is paused too, by {GROUP}/paused; remove that annotation to start it"
        subject.findings.warn(("metadata", "annotations", KEDA_PAUSE_ANNOTATION), message)
    kept = {key: subject.metadata.get(key) for key in ("name", "namespace", "labels")}
    return {key: value for key, value in (kept | {"annotations": annotations}).items() if value}


def _spec(given: dict[str, Any]) -> dict[str, Any]:
    spec = with_keda_defaults(given)
    strategy = spec.pop("rolloutStrategy", None) or spec["rollout"]["strategy"]
    spec["rollout"] |= {"strategy": "gradual" if strategy == "gradual" else "immediate"}
    model = ScaledJobSpec.model_validate(spec)
    # The same here as in KEDA, but they decide how many Jobs there are, and when.
    return spec | {"pollingInterval": model.polling_interval, "maxReplicaCount": model.max_replica_count}
