"""The kinds of object that scale-down reads, and where the record of each goes."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from jobtide.connectors.kubernetes.nodes.decode import facts, machines, storage
from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.connectors.kubernetes.nodes.decode.values import key_of
from jobtide.connectors.kubernetes.resources import JOBS, NODES, PODS, POLICIES, SCALED_JOBS, Object, Resource
from jobtide.pipeline.events import Clock, Emit, Event
from jobtide.pipeline.events.nodes import (
    ClusterPodChanged,
    ClusterPodDeleted,
    FactDeleted,
    FactsChanged,
    NodeChanged,
    NodeDeleted,
    PolicyChanged,
    PolicyDeleted,
)
from jobtide.pipeline.records.nodes.facts import Facts
from jobtide.pipeline.records.nodes.machines import GROUP_KINDS
from jobtide.pipeline.records.nodes.node import NODE_POOL_LABEL, Node
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.specs.scale_down_policy import read_policy


@dataclass(frozen=True, slots=True)
class Kind:
    resource: Resource
    table: str  # a field of `Facts`, or one of policies, nodes and pods
    decode: Callable[[Object], Any]  # None for an object that doesn't matter
    namespaced: bool = True
    custom: bool = False  # its CRD may be absent
    # Whether to read it at all, so that a cluster without it needs no rights and gets no requests.
    matters: Callable[[Iterable[Policy], Iterable[Node]], bool] = lambda policies, nodes: True

    def key(self, manifest: Object) -> str:
        if self.table == "pods":
            return str(manifest["metadata"]["uid"])
        is_shared = self.table in ("owners", "machine_groups")
        return f"{self.resource.kind}/{key_of(manifest)}" if is_shared else key_of(manifest)

    def changed(self, time: float, key: str, record: Any) -> Event:
        match self.table:
            case "pods":
                return ClusterPodChanged(time, record)
            case "nodes":
                return NodeChanged(time, record)
            case "policies":
                return PolicyChanged(time, record)
            case table:
                return FactsChanged(time, Facts(**{table: {key: record}}))

    def deleted(self, time: float, key: str, record: Any) -> Event:
        match self.table:
            case "pods":
                return ClusterPodDeleted(time, key, record.node)
            case "nodes":
                return NodeDeleted(time, key)
            case "policies":
                return PolicyDeleted(time, key)
            case table:
                return FactDeleted(time, table, key)


def _resource(group: str, kind: str, plural: str = "") -> Resource:
    return Resource(group, "v1", kind, plural or f"{kind.lower()}s")


def _cluster_api(kind: str, table: str, decode: Callable[[Object], Any]) -> Kind:
    def matters(policies: Iterable[Policy], nodes: Iterable[Node]) -> bool:
        return any(policy.removal == "ClusterAPI" for policy in policies)

    return Kind(machines.RESOURCES[kind], table, decode, custom=True, matters=matters)


_STORAGE = "storage.k8s.io"
_OWNERS = (
    *(_resource("apps", kind) for kind in ("ReplicaSet", "StatefulSet", "DaemonSet")),
    _resource("", "ReplicationController"),
    JOBS,
)

POLICY_KIND = Kind(POLICIES, "policies", read_policy, namespaced=False, custom=True)
NODE_KIND = Kind(NODES, "nodes", decode_node, namespaced=False)
CLUSTER_KINDS = (
    NODE_KIND,
    Kind(PODS, "pods", decode_cluster_pod),
    *(Kind(resource, "owners", facts.decode_owner) for resource in _OWNERS),
    Kind(_resource("policy", "PodDisruptionBudget"), "budgets", facts.decode_budget),
    Kind(_resource("", "Namespace"), "namespaces", facts.decode_namespace, namespaced=False),
    Kind(_resource("", "PersistentVolumeClaim"), "claims", storage.decode_claim),
    Kind(_resource("", "PersistentVolume"), "volumes", storage.decode_volume, namespaced=False),
    Kind(
        _resource(_STORAGE, "StorageClass", "storageclasses"),
        "storage_classes",
        storage.decode_storage_class,
        namespaced=False,
    ),
    Kind(_resource(_STORAGE, "CSINode"), "volume_limits", storage.decode_volume_limits, namespaced=False),
    Kind(_resource(_STORAGE, "VolumeAttachment"), "attachments", storage.decode_attachment, namespaced=False),
    Kind(_resource("", "PodTemplate"), "pod_templates", facts.decode_pod_template),
    Kind(
        Resource("autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests", ("v1beta1",)),
        "bookings",
        facts.decode_booking,
        custom=True,
    ),
    Kind(SCALED_JOBS, "job_templates", facts.decode_job_template, custom=True),
    _cluster_api("Machine", "machines", machines.decode_machine),
    *(
        _cluster_api(kind, "machine_groups", partial(machines.decode_machine_group, kind))
        for kind in GROUP_KINDS
    ),
    Kind(
        _resource("karpenter.sh", "NodePool"),
        "static_pools",
        facts.decode_static_pool,
        namespaced=False,
        custom=True,
        matters=lambda policies, nodes: any(NODE_POOL_LABEL in node.labels for node in nodes),
    ),
)


log = logging.getLogger(__name__)


class KindReporter:
    def __init__(self, kind: Kind, emit: Emit, clock: Clock) -> None:
        self.complete = asyncio.Event()  # the first list is
        self.present = asyncio.Event()  # set while there is any record
        self.unreadable: dict[str, str] = {}  # by UID: a sentence
        self._kind, self._emit, self._clock = kind, emit, clock
        self._records: dict[str, tuple[str, Any]] = {}  # by UID: the key too

    def records(self) -> Iterator[Any]:
        return (record for _, record in self._records.values())

    def changed(self, manifest: Object) -> None:
        kind, uid = self._kind, manifest["metadata"]["uid"]
        key, before = kind.key(manifest), self._records.get(uid)
        try:
            record = kind.decode(manifest)
        except Exception as error:  # One tenant's object must not stop everyone's watch.
            if uid not in self.unreadable:
                # Only the type: the text could quote the object.
                self.unreadable[uid] = f"can't read {kind.resource.kind} {manifest['metadata']['name']}"
                log.warning("Scale-down %s: %s", self.unreadable[uid], type(error).__name__)
            return
        if record is None:
            self.deleted(uid, None)
        elif before != (key, record):
            self._records[uid] = (key, record)
            self.present.set()
            self._emit(kind.changed(self._clock(), key, record))
        self.unreadable.pop(uid, None)

    def deleted(self, uid: str, last: Object | None) -> None:
        self.unreadable.pop(uid, None)
        if before := self._records.pop(uid, None):
            self._emit(self._kind.deleted(self._clock(), *before))
        if not self._records:
            self.present.clear()

    def listed(self) -> None:
        self.complete.set()
