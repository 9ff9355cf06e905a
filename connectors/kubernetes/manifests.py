"""The valid ScaledJobs in full, for those who need more than the core's records, and the Job of each."""

import hashlib
from collections.abc import Callable

import orjson

from jobtide.connectors.kubernetes.resources import (
    DO_NOT_DISRUPT,
    JOBS,
    KEDA_GENERATION_ANNOTATION,
    KEDA_LABEL,
    KEDA_SCALED_JOBS,
    OWN_PROTECTION_ANNOTATION,
    SAFE_TO_EVICT,
    SCALED_JOB_LABEL,
    SCALED_JOBS,
    TAKEOVER_ANNOTATION,
    TEMPLATE_ANNOTATION,
    Object,
)
from jobtide.pipeline.specs.reading import PAUSE_ANNOTATIONS, Blueprint

_LABEL_LENGTH_MAX = 63
_SIZE_KEYS = ("parallelism", "completions")
_EXCLUDED_LABELS = "scaledjob.keda.sh/job-excluded-labels"
# With these, Argo CD or Helm would take a Job for its own, and might prune it while it works.
_FOREIGN_LABELS = ("app.kubernetes.io/instance", "argocd.argoproj.io/instance")
_FOREIGN_ANNOTATION_PREFIXES = ("argocd.argoproj.io/", "meta.helm.sh/", "helm.sh/")
_UNCOPIED_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    TAKEOVER_ANNOTATION,
    *PAUSE_ANNOTATIONS,
)
# So that Cluster Autoscaler and Karpenter leave a working Job alone.
_DO_NOT_EVICT = {SAFE_TO_EVICT: "false", DO_NOT_DISRUPT: "true"}
_JOB_UID_VARIABLE = {
    "name": "JOBTIDE_JOB_UID",
    "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/controller-uid']"}},
}


class JobManifest:
    """Serialized once, so that a create only has to put the name and size in.

    Raises `orjson.JSONEncodeError` for a template that is nested too deeply.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        label = label_value(blueprint.record.name)
        spec = _spec(blueprint, label)
        self._size = {key: spec.pop(key) for key in _SIZE_KEYS if key in spec}
        job = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": _metadata(blueprint, label)}
        self._head, self._spec = orjson.dumps(job)[:-2], orjson.dumps(spec)[1:]

    def named(self, name: str, pods: int = 0) -> bytes:
        """With `pods`, that is its parallelism and completions."""
        size = dict.fromkeys(_SIZE_KEYS, pods) if pods else self._size
        opening = orjson.dumps(size)[:-1] + b"," if size else b"{"
        return b'%b,"name":%b},"spec":%b%b}' % (self._head, orjson.dumps(name), opening, self._spec)


class Catalog:
    """Blueprints by UID, paused ones included. `on_change` gets None for a deleted or invalid one."""

    def __init__(self, on_change: Callable[[str, Blueprint | None], None]) -> None:
        self._on_change = on_change
        self._blueprints: dict[str, Blueprint] = {}
        self._manifests: dict[str, JobManifest] = {}
        self._without_status: set[str] = set()

    def get(self, uid: str) -> Blueprint | None:
        return self._blueprints.get(uid)

    def job_manifest(self, uid: str) -> JobManifest:
        if uid not in self._manifests:
            self._manifests[uid] = JobManifest(self._blueprints[uid])
        return self._manifests[uid]

    def take_first_status(self, uid: str) -> bool:
        """True once, if the ScaledJob had no status when it was read."""
        is_first = uid in self._without_status
        self._without_status.discard(uid)
        return is_first

    def put(self, uid: str, blueprint: Blueprint | None) -> None:
        self._without_status.discard(uid)
        if blueprint and not blueprint.record.saved.conditions:
            self._without_status.add(uid)
        self.refresh(uid, blueprint)
        self._on_change(uid, blueprint)

    def refresh(self, uid: str, blueprint: Blueprint | None) -> None:
        """Like `put`, for a change that only the next Job needs to know of."""
        self._manifests.pop(uid, None)
        if blueprint is None:
            self._blueprints.pop(uid, None)
        else:
            self._blueprints[uid] = blueprint


def label_value(name: str) -> str:
    """A ScaledJob's name, which may be four times as long as a label's value."""
    if len(name) <= _LABEL_LENGTH_MAX:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:10]
    return f"{name[: _LABEL_LENGTH_MAX - len(digest) - 1]}-{digest}"


def _metadata(blueprint: Blueprint, label: str) -> Object:
    record = blueprint.record
    excluded = [key.strip() for key in blueprint.annotations.get(_EXCLUDED_LABELS, "").split(",")]
    labels = {
        key: value
        for key, value in blueprint.labels.items()
        if key not in excluded and key not in _FOREIGN_LABELS
    }
    annotations = {
        key: value
        for key, value in blueprint.annotations.items()
        if key not in _UNCOPIED_ANNOTATIONS and not key.startswith(_FOREIGN_ANNOTATION_PREFIXES)
    }
    if record.keda:
        # KEDA counts Jobs by this label, and its rollout deletes those without this annotation.
        labels[KEDA_LABEL] = label
        annotations[KEDA_GENERATION_ANNOTATION] = str(record.generation)
    return {
        "labels": labels | {SCALED_JOB_LABEL: label, "app.kubernetes.io/managed-by": "jobtide"},
        "annotations": annotations | {TEMPLATE_ANNOTATION: record.rules.template},
        # No blockOwnerDeletion: OpenShift and others refuse it without rights on the owner's finalizers,
        # and all that it does is make a foreground deletion of the ScaledJob wait for its Jobs.
        "ownerReferences": [
            {
                "apiVersion": (KEDA_SCALED_JOBS if record.keda else SCALED_JOBS).api_version,
                "kind": SCALED_JOBS.kind,
                "name": record.name,
                "uid": record.uid,
                "controller": True,
            }
        ],
    }


def _spec(blueprint: Blueprint, label: str) -> Object:
    """Whatever has the wrong type is left as it is, for the API server to refuse in its own words."""
    spec: Object = orjson.loads(orjson.dumps(blueprint.spec.job_target_ref))
    template = spec["template"]
    metadata = template["metadata"] = template.get("metadata") or {}
    if isinstance(metadata, dict) and isinstance(labels := metadata.get("labels") or {}, dict):
        metadata["labels"] = labels | {SCALED_JOB_LABEL: label}
        if blueprint.record.keda:
            metadata["labels"][KEDA_LABEL] = label
    if (
        not blueprint.record.keda
        and isinstance(metadata, dict)
        and isinstance(annotations := metadata.get("annotations") or {}, dict)
        and annotations.get(OWN_PROTECTION_ANNOTATION) != "none"  # GKE Autopilot bills more for marked pods
    ):
        ours = {key: value for key, value in _DO_NOT_EVICT.items() if key not in annotations}
        metadata["annotations"] = annotations | ours | {OWN_PROTECTION_ANNOTATION: ",".join(ours)}
    pod = template["spec"]
    # Under OnFailure a failed Job's pod is deleted, and with it the logs of a dead letter.
    pod["restartPolicy"] = pod.get("restartPolicy") or ("Never" if blueprint.spec.dispatch else "OnFailure")
    for containers in (pod["containers"], pod.get("initContainers")):
        for container in containers if isinstance(containers, list) else ():
            if isinstance(container, dict) and isinstance(env := container.get("env") or [], list):
                # First, so that the template's own variables can use $(JOBTIDE_JOB_UID).
                container["env"] = [_JOB_UID_VARIABLE, *(each for each in env if not _is_job_uid(each))]
    return spec


def _is_job_uid(variable: object) -> bool:
    return isinstance(variable, dict) and variable.get("name") == _JOB_UID_VARIABLE["name"]
