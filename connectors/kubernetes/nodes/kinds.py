"""The kinds of object that scale-down reads, and where the record of each goes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from jobtide.connectors.kubernetes.nodes.decode import facts, storage
from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.connectors.kubernetes.nodes.decode.values import key_of
from jobtide.connectors.kubernetes.resources import JOBS, NODES, PODS, POLICIES, SCALED_JOBS, Object, Resource
from jobtide.pipeline.records.nodes.facts import GROUP_KINDS
from jobtide.pipeline.records.nodes.node import NODE_POOL_LABEL, Node
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.specs.scale_down_policy import read_policy

_Decode = Callable[[Object], Any]  # None for an object that doesn't matter


@dataclass(frozen=True, slots=True)
class Kind:
    resource: Resource
    table: str  # a field of `Facts`, or one of policies, nodes and pods
    decode: _Decode
    namespaced: bool = True
    custom: bool = False  # its CRD may be absent
    # Whether to read it at all, so that a cluster without it needs no rights and gets no requests.
    matters: Callable[[Iterable[Policy], Iterable[Node]], bool] = lambda policies, nodes: True

    def key(self, manifest: Object) -> str:
        if self.table == "pods":
            return str(manifest["metadata"]["uid"])
        is_shared = self.table in ("owners", "machine_groups")
        return f"{self.resource.kind}/{key_of(manifest)}" if is_shared else key_of(manifest)


def _kind(group: str, name: str, table: str, decode: _Decode, plural: str = "", **options: Any) -> Kind:
    return Kind(Resource(group, "v1", name, plural or f"{name.lower()}s"), table, decode, **options)


def _cluster_api(name: str, table: str, decode: _Decode) -> Kind:
    def matters(policies: Iterable[Policy], nodes: Iterable[Node]) -> bool:
        return any(policy.removal == "ClusterAPI" for policy in policies)

    return Kind(facts.RESOURCES[name], table, decode, custom=True, matters=matters)


def _has_pools(policies: Iterable[Policy], nodes: Iterable[Node]) -> bool:
    return any(NODE_POOL_LABEL in node.labels for node in nodes)


_global = partial(_kind, namespaced=False)
_STORAGE = "storage.k8s.io"
_BOOKINGS = Resource(
    "autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests", ("v1beta1",)
)

POLICY_KIND = Kind(POLICIES, "policies", read_policy, namespaced=False, custom=True)
NODE_KIND = Kind(NODES, "nodes", decode_node, namespaced=False)
CLUSTER_KINDS = (
    NODE_KIND,
    Kind(PODS, "pods", decode_cluster_pod),
    *(
        _kind("apps", name, "owners", facts.decode_owner)
        for name in ("ReplicaSet", "StatefulSet", "DaemonSet")
    ),
    _kind("", "ReplicationController", "owners", facts.decode_owner),
    Kind(JOBS, "owners", facts.decode_owner),
    _kind("policy", "PodDisruptionBudget", "budgets", facts.decode_budget),
    _global("", "Namespace", "namespaces", facts.decode_namespace),
    _kind("", "PersistentVolumeClaim", "claims", storage.decode_claim),
    _global("", "PersistentVolume", "volumes", storage.decode_volume),
    _global(_STORAGE, "StorageClass", "storage_classes", storage.decode_storage_class, "storageclasses"),
    _global(_STORAGE, "CSINode", "volume_limits", storage.decode_volume_limits),
    _global(_STORAGE, "VolumeAttachment", "attachments", storage.decode_attachment),
    _kind("", "PodTemplate", "pod_templates", facts.decode_pod_template),
    Kind(_BOOKINGS, "bookings", facts.decode_booking, custom=True),
    Kind(SCALED_JOBS, "job_templates", facts.decode_job_template, custom=True),
    _cluster_api("Machine", "machines", facts.decode_machine),
    *(
        _cluster_api(name, "machine_groups", partial(facts.decode_machine_group, name))
        for name in GROUP_KINDS
    ),
    _global(
        "karpenter.sh", "NodePool", "static_pools", facts.decode_static_pool, custom=True, matters=_has_pools
    ),
)
