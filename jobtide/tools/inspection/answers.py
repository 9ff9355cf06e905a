"""What statuses say, and whether they can be believed. Each answer is the JSON that `-o json` prints.

A status is written only when it changes, so its age alone says nothing.
"""

import time
from datetime import datetime

from jobtide.cluster import cluster_client
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.resources import LEASES, POLICIES, Object
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.specs.groups import KEDA_GROUP, is_kedas
from jobtide.pipeline.specs.reading import PAUSE_ANNOTATIONS, pauses
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.store.job import Phase
from jobtide.tools.inspection.finding import Target, find, list_if_allowed, list_scaled_jobs
from jobtide.views.words import arithmetic

_COUNTS = ("nodes", "unneeded", "waiting", "draining", "released", "toGiveBack", "givenBack")
_OURS = {"labelSelector": "app.kubernetes.io/name=jobtide"}
_SKEW_S = 15.0  # allowed between the leader's clock and the user's
_DEFAULT_MAX = ScaledJobSpec.model_fields["max_replica_count"].default


async def read_status(namespace: str) -> Object:
    """No namespace means all that the user may read."""
    async with cluster_client() as client:
        scaled_jobs, scope = await list_scaled_jobs(client, namespace)
        policies = None if namespace else await list_if_allowed(client, POLICIES.path())
        leases = await read_leases(client, scope, time.time())
    narrowed = [f"you may not list ScaledJobs everywhere, so this is namespace {scope} alone"]
    return {
        "namespace": scope or None,
        "scaledJobs": [summarize(each) for each in scaled_jobs],
        "policies": [summarize_policy(each) for each in policies or ()],
        "leases": leases,
        "warnings": (narrowed if scope != namespace else []) + lease_warnings(leases),
    }


async def read_explanation(target: Target) -> Object:
    async with cluster_client() as client:
        manifest = await find(client, target)
        namespace = manifest["metadata"].get("namespace", "")
        leases = await read_leases(client, namespace, time.time())
        if namespace:
            answer = explain_scaled_job(manifest)
        else:
            from jobtide.tools.inspection.nodes import explain_node  # and with it the whole planner

            answer = await explain_node(client, manifest, time.time())
    return answer | {"leases": leases, "warnings": answer.get("warnings", []) + lease_warnings(leases)}


async def read_leases(client: KubernetesClient, namespace: str, now: float) -> list[Object] | None:
    """None if the user may not see whether there are any."""
    leases = await list_if_allowed(client, LEASES.path(), _OURS)
    if leases is None:
        leases = await list_if_allowed(client, LEASES.path(namespace or client.namespace), _OURS) or None
    return leases and [_lease(each, now) for each in leases]


def _lease(manifest: Object, now: float) -> Object:
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    holder, renewed_at = spec.get("holderIdentity") or None, spec.get("renewTime")
    ends = datetime.fromisoformat(renewed_at).timestamp() if renewed_at else 0.0
    ends += spec.get("leaseDurationSeconds", 0) + _SKEW_S
    return {
        "lease": f"{metadata['namespace']}/{metadata['name']}",
        "state": "released" if not holder else "held" if now < ends else "expired",
        "holder": holder,
        "renewedAt": renewed_at,
    }


def lease_warnings(leases: list[Object] | None) -> list[str]:
    if not leases or any(each["state"] == "held" for each in leases):
        return []
    return ["no controller holds a Lease: unless one runs without --leader-elect, every status is stale"]


def staleness(manifest: Object) -> tuple[str, str] | None:
    """A code and a sentence."""
    observed = (manifest.get("status") or {}).get("observedGeneration")
    generation = manifest["metadata"].get("generation", 1)
    if not observed:
        return "NoStatus", "no controller has written its status: is jobtide running, and does it serve this?"
    if observed < generation:
        return "Stale", (
            f"the status is of generation {observed} and the spec of {generation}:"
            " no controller has acted on the last edit"
        )
    return None


def changed_at(manifest: Object) -> str | None:
    """When the status last changed, as the API server noted it."""
    managers = manifest["metadata"].get("managedFields") or ()
    return max(
        (each.get("time", "") for each in managers if each.get("subresource") == "status"), default=None
    )


def condition_of(manifest: Object, type: str) -> Object:
    conditions = (manifest.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] == type), {})


def summarize_policy(manifest: Object) -> Object:
    status, ready = manifest.get("status") or {}, condition_of(manifest, "Ready")
    stale = staleness(manifest)
    cause = ready if ready.get("message") else condition_of(manifest, "Uncollected")
    told = (cause["reason"], cause["message"]) if cause.get("message") else ("Ready", "")
    reason, message = stale or told
    return {
        "name": manifest["metadata"]["name"],
        "ready": ready["status"] == "True" if ready else None,
        "reason": reason,
        "message": message,
        "stale": stale is not None,
        **{key: status.get(key) for key in _COUNTS},
    }


def summarize(manifest: Object) -> Object:
    metadata, status = manifest["metadata"], manifest.get("status") or {}
    ready, stale = condition_of(manifest, "Ready"), _staleness(manifest)
    problem = {key: ready.get(key, "") for key in ("reason", "message")}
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
        "problem": problem if problem["message"] else None,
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
