"""Cluster API's Machines, and the groups that they belong to."""

from jobtide.connectors.kubernetes.nodes.decode.values import NOTHING
from jobtide.connectors.kubernetes.resources import Object, Resource
from jobtide.pipeline.records.nodes.machines import GROUP_KINDS, HEEDS_MARKS, Machine, MachineGroup
from jobtide.pipeline.specs.base import GROUP

_API = "cluster.x-k8s.io"
DELETE_FIRST = f"{_API}/delete-machine"
OURS = "jobtide"  # its value, where we have set it
LOWERED_FOR = f"{GROUP}/removed-machines"
RESOURCES = {
    kind: Resource(_API, "v1beta2", kind, f"{kind.lower()}s", older=("v1beta1",))
    for kind in ("Machine", *GROUP_KINDS)
}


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
