"""Owners, budgets, bookings, templates, and Cluster API's Machines with their groups."""

from jobtide.connectors.kubernetes.nodes.decode.pods import decode_template
from jobtide.connectors.kubernetes.nodes.decode.values import (
    NOTHING,
    label_selector,
    seconds,
    true_conditions,
)
from jobtide.connectors.kubernetes.nodes.shapes import check
from jobtide.connectors.kubernetes.resources import Object, Resource
from jobtide.pipeline.records.nodes.facts import (
    GROUP_KINDS,
    HEEDS_MARKS,
    Booking,
    Budget,
    JobTemplate,
    Machine,
    MachineGroup,
    Owner,
    PodSet,
)
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.specs.groups import GROUP

_API = "cluster.x-k8s.io"
DELETE_FIRST = f"{_API}/delete-machine"
OURS = "jobtide"  # its value, where we have set it
LOWERED_FOR = f"{GROUP}/removed-machines"
RESOURCES = {
    kind: Resource(_API, "v1beta2", kind, f"{kind.lower()}s", older=("v1beta1",))
    for kind in ("Machine", *GROUP_KINDS)
}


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


def decode_machine(manifest: Object) -> Machine:
    metadata = manifest["metadata"]
    return Machine(
        metadata.get("uid") or "",
        (manifest.get("spec") or NOTHING).get("providerID") or "",
        _owner(metadata),
        deleting=bool(metadata.get("deletionTimestamp")),
        chosen=annotations_of(manifest).get(DELETE_FIRST, OURS) != OURS,
    )


def decode_machine_group(kind: str, manifest: Object) -> MachineGroup:
    annotations, status = annotations_of(manifest), manifest.get("status") or NOTHING
    replicas = int((manifest.get("spec") or NOTHING).get("replicas", 1))
    size_min = annotations.get(f"{_API}/cluster-api-autoscaler-node-group-min-size", "")
    present = status.get("replicas", 0)
    current = status.get("upToDateReplicas", status.get("updatedReplicas", present))
    manager = annotations.get(f"{_API}/replicas-managed-by")
    return MachineGroup(
        _owner(manifest["metadata"]),
        replicas,
        int(size_min) if size_min.isdecimal() else 0,
        # In either case Cluster API might take the replica from somewhere else.
        changing=current < present or status.get("replicas", replicas) < replicas,
        managed_by=None if manager == "false" else manager,
        heeds_marks=kind != "MachinePool" or annotations.get(HEEDS_MARKS) == "true",
        lowered_for=tuple(filter(None, annotations.get(LOWERED_FOR, "").split(","))),
    )


def annotations_of(manifest: Object) -> Object:
    return manifest["metadata"].get("annotations") or NOTHING


def _owner(metadata: Object) -> str:
    for each in metadata.get("ownerReferences") or ():
        if each["kind"] in GROUP_KINDS or (each.get("controller") and each["kind"] != "Cluster"):
            return f"{each['kind']}/{metadata['namespace']}/{each['name']}"
    return ""
