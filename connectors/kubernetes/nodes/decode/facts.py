"""Owners, budgets, bookings and templates."""

from jobtide.connectors.kubernetes.nodes.decode.pods import decode_template
from jobtide.connectors.kubernetes.nodes.decode.values import (
    NOTHING,
    label_selector,
    seconds,
    true_conditions,
)
from jobtide.connectors.kubernetes.nodes.shapes import check
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.records.nodes.facts import Booking, Budget, JobTemplate, Owner, PodSet
from jobtide.pipeline.records.nodes.pod import Pod


def decode_owner(manifest: Object) -> Owner:
    template = (manifest.get("spec") or NOTHING).get("template") or NOTHING
    return Owner(
        manifest["metadata"].get("uid") or "", (template.get("spec") or NOTHING).get("nodeName") or ""
    )


def decode_budget(manifest: Object) -> Budget:
    metadata, status = manifest["metadata"], manifest.get("status") or NOTHING
    # The Eviction API refuses while the status is behind the spec.
    generation = metadata.get("generation") or 0
    is_current = (status.get("observedGeneration") or generation) >= generation
    spec, desired = manifest.get("spec") or NOTHING, status.get("desiredHealthy") or 0
    return Budget(
        metadata["namespace"],
        label_selector(spec.get("selector")),
        (status.get("disruptionsAllowed") or 0) if is_current else 0,
        spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        or 0 < desired <= (status.get("currentHealthy") or 0),
    )


def decode_static_pool(node_pool: Object) -> int | None:
    return (node_pool.get("spec") or NOTHING).get("replicas")


def decode_namespace(manifest: Object) -> dict[str, str]:
    metadata = manifest["metadata"]
    return {**(metadata.get("labels") or NOTHING), "kubernetes.io/metadata.name": metadata["name"]}


def decode_booking(manifest: Object) -> Booking | None:
    metadata, conditions = manifest["metadata"], true_conditions(manifest)
    if "Provisioned" not in conditions or "Failed" in conditions or "BookingExpired" in conditions:
        return None
    pod_sets = tuple(
        PodSet(f"{metadata['namespace']}/{each['podTemplateRef']['name']}", each.get("count") or 1)
        for each in (manifest.get("spec") or NOTHING).get("podSets") or ()
    )
    since = conditions["Provisioned"].get("lastTransitionTime") or metadata.get("creationTimestamp")
    return Booking(pod_sets, seconds(since))


def decode_pod_template(manifest: Object) -> Pod:
    metadata = manifest["metadata"]
    return decode_template(metadata["namespace"], metadata["name"], manifest.get("template"))


def decode_job_template(scaled_job: Object) -> JobTemplate:
    """The API server doesn't check this part of a ScaledJob, so it is checked here."""
    metadata, job = scaled_job["metadata"], scaled_job["spec"]["jobTargetRef"]
    check("JobSpec", job)
    pod = decode_template(metadata["namespace"], metadata["name"], job.get("template"))
    return JobTemplate(pod, job.get("parallelism") or 1)
