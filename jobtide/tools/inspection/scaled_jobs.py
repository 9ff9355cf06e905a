"""What a ScaledJob's status says, as the JSON that `-o json` prints."""

from jobtide.connectors.kubernetes.resources import Object
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.specs.keda import KEDA_GROUP, is_kedas
from jobtide.pipeline.specs.reading import PAUSE_ANNOTATIONS, pauses
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.store.job import Phase
from jobtide.tools.inspection.freshness import changed_at, condition_of, staleness
from jobtide.views.arithmetic import arithmetic

_DEFAULT_MAX = ScaledJobSpec.model_fields["max_replica_count"].default


def summarize(manifest: Object) -> Object:
    metadata, status = manifest["metadata"], manifest.get("status") or {}
    ready, stale = condition_of(manifest, "Ready"), _staleness(manifest)
    reason, message = stale or (status.get("activity"), status.get("explanation"))
    if not stale and status.get("failingJob") and reason != "Paused":  # whatever else it is doing
        reason, message = ready.get("reason"), ready.get("message")
    if not reason:
        reason, message = "Unexplained", "the controller or the CRD is of an older release; upgrade both"
    return {
        "kind": "ScaledJob",
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        **({"group": KEDA_GROUP} if is_kedas(manifest) else {}),
        "ready": ready["status"] == "True" if ready else None,
        "reason": reason,
        "message": message,
        "stale": stale is not None,
        "problem": {key: ready.get(key, "") for key in ("reason", "message")}
        if ready.get("message")
        else None,
        **{key: status.get(key) for key in ("waiting", "pending", "running", "unclaimed", "counting")},
        "failing": status.get("failing", 0),
        "failingJob": status.get("failingJob"),
        "dispatch": status.get("dispatch"),
        "warm": status.get("warm"),
        "max": manifest["spec"].get("maxReplicaCount", _DEFAULT_MAX),
        "changedAt": changed_at(manifest),
    }


def _staleness(manifest: Object) -> tuple[str, str] | None:
    if "deletionTimestamp" in manifest["metadata"]:
        return "Deleting", "it is being deleted, so it gets no more Jobs and no new status"
    annotations = manifest["metadata"].get("annotations") or {}
    paused = any(pauses(annotations, key) for key in PAUSE_ANNOTATIONS)
    stale = staleness(manifest)
    if not stale and paused != (condition_of(manifest, "Paused").get("status") == "True"):
        return "Stale", f"no controller has seen that it is {'paused' if paused else 'no longer paused'}"
    return stale


def explain_scaled_job(manifest: Object) -> Object:
    status, (record, _) = manifest.get("status") or {}, read_scaled_job(manifest)
    summary = summarize(manifest)
    if record.problem:  # this needs no controller to tell
        summary["problem"] = {"reason": record.problem.reason, "message": record.problem.message}
    jobs = {phase.value: status.get(phase.value, 0) for phase in Phase}
    jobs["running"] -= jobs["ending"]
    per = "pod" if record.rules.fit_pods_max else "Job"
    return summary | {
        "strategy": None if record.problem else record.rules.strategy,
        "min": manifest["spec"].get("minReplicaCount", 0),
        "jobs": jobs if "activity" in status else None,
        "triggers": status.get("triggers", []),
        "decisions": [each | {"arithmetic": arithmetic(each, per)} for each in status.get("decisions", ())],
    }
