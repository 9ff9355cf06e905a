"""Removing a node's Cluster API Machine, exactly once.

Marking a Machine for deletion only ranks it; lowering its pool's replicas removes it, and doing that twice
removes another. So the same conditional write that lowers them notes the Machine's UID on the pool.
"""

import asyncio
from dataclasses import dataclass, replace
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.outcomes import DONE, Outcome
from jobtide.connectors.kubernetes.resources import NODES, Object, Resource
from jobtide.pipeline.specs.base import GROUP

_API = "cluster.x-k8s.io"
_DELETE_FIRST = f"{_API}/delete-machine"
_SIZE_MIN = f"{_API}/cluster-api-autoscaler-node-group-min-size"
_REMOVED = f"{GROUP}/removed-machines"
_SPARED = f"{GROUP}/spared-at"
_OURS = "jobtide"
_POOL_KINDS = ("MachineSet", "MachineDeployment", "MachinePool")


@dataclass(frozen=True, slots=True)
class _Found:
    machine: Object
    path: str
    neighbours: list[Object]  # every Machine of its namespace
    pool: Object | None
    pool_path: str

    @property
    def removed(self) -> list[str]:
        """Those that the pool has been lowered for, and that still exist."""
        noted = _annotations(self.pool).get(_REMOVED, "").split(",") if self.pool else []
        return [each["metadata"]["uid"] for each in self.neighbours if each["metadata"]["uid"] in noted]

    @property
    def is_going(self) -> bool:
        metadata = self.machine["metadata"]
        return "deletionTimestamp" in metadata or metadata["uid"] in self.removed

    @property
    def rivals(self) -> list[Object]:
        """Others of its set that we have marked, and not lowered the pool for."""
        return [
            each
            for each in self.neighbours
            if _annotations(each).get(_DELETE_FIRST) == _OURS
            and each is not self.machine
            and _owner(each) == _owner(self.machine)
            and not replace(self, machine=each).is_going
        ]


class Machines:
    def __init__(self, client: KubernetesClient) -> None:
        self._client = client
        self._one_at_a_time = asyncio.Lock()  # or parallel removals would only conflict with each other

    async def remove(self, node: str) -> Outcome:
        async with self._one_at_a_time:
            found = await self._find(node)
            if found is None:
                return Outcome("refused", "NoMachine", f"no Cluster API Machine has the node {node}")
            if found.is_going:
                return DONE
            uid = found.machine["metadata"]["uid"]
            if objection := _objection(found):
                return objection
            if found.pool is None:
                await self._client.write("DELETE", found.path, {"preconditions": {"uid": uid}})
                return DONE
            if rivals := found.rivals:
                # Cluster API might take one of them for this one, which would then stay for good.
                await self._fence(found.pool_path, found.pool)
                for each in rivals:
                    path = f"{found.path.rpartition('/')[0]}/{each['metadata']['name']}"
                    await self._patch(path, each, {_DELETE_FIRST: None})
                return Outcome("unknown", "Changed", "another Machine's removal had to be undone first")
            if _DELETE_FIRST not in _annotations(found.machine):
                await self._patch(found.path, found.machine, {_DELETE_FIRST: _OURS})
            receipt = {_REMOVED: ",".join([*found.removed, uid])}
            await self._patch(found.pool_path, found.pool, receipt, replicas=_replicas(found.pool) - 1)
            return DONE

    async def spare(self, node: str) -> Outcome:
        async with self._one_at_a_time:
            try:
                found = await self._find(node)
            except ApiError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                return DONE  # what we can't read, we can't have begun to remove
            if found and found.is_going:
                return Outcome("refused", "TooLate", f"the Machine of {node} is being removed")
            if found and found.pool and _annotations(found.machine).get(_DELETE_FIRST) == _OURS:
                await self._fence(found.pool_path, found.pool)
                await self._patch(found.path, found.machine, {_DELETE_FIRST: None})
            return DONE

    async def _fence(self, path: str, pool: Object) -> None:
        """Changing the pool voids a lowering that a dead process may still have on its way."""
        try:
            await self._patch(path, pool, {_SPARED: pool["metadata"]["resourceVersion"]})
        except ApiError as error:
            if not error.is_refusal:  # as that lowering would be
                raise

    async def _patch(self, path: str, seen: Object, annotations: Object, **spec: int) -> None:
        metadata = {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": annotations}
        try:
            await self._client.write(
                "PATCH", path, {"metadata": metadata} | ({"spec": spec} if spec else {}), MERGE_PATCH
            )
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            raise ApiError(
                HTTPStatus.SERVICE_UNAVAILABLE, "Changed", error.message
            ) from None  # worth another try

    async def _find(self, name: str) -> _Found | None:
        client = self._client
        node = await client.get(NODES.path(name=name))
        try:
            version = (await client.get(f"/apis/{_API}"))["preferredVersion"]["version"]
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

        def path(kind: str, namespace: str, name: str = "") -> str:
            return Resource(_API, version, kind, f"{kind.lower()}s").path(namespace, name)

        namespace = _annotations(node).get(f"{_API}/cluster-namespace", "")
        machines = (await client.get(path("Machine", namespace))).get("items") or []
        matches = [each for each in machines if _runs(each, node)]
        if len(matches) != 1:
            return None
        metadata, pool, pool_path = matches[0]["metadata"], None, ""
        namespace, owner = metadata["namespace"], _owner(matches[0])
        while owner and owner["kind"] in _POOL_KINDS:
            pool_path = path(owner["kind"], namespace, owner["name"])
            pool = await client.get(pool_path)
            owner = _owner(pool)
        return _Found(matches[0], path("Machine", namespace, metadata["name"]), machines, pool, pool_path)


def _objection(found: _Found) -> Outcome | None:
    owner, pool = _owner(found.machine), found.pool
    if pool is None:
        message = f"its Machine belongs to a {owner['kind']}, which jobtide doesn't scale" if owner else ""
        return Outcome("refused", "NoPool", message) if message else None
    title, size_min = f"{pool['kind']} {pool['metadata']['name']}", _annotations(pool).get(_SIZE_MIN, "0")
    if _replicas(pool) <= (int(size_min) if size_min.isdecimal() else 0):
        return Outcome("refused", "PoolAtMinimum", f"{title} is at its minimum size")
    # In either case Cluster API might take the replica from somewhere else.
    status = pool.get("status") or {}
    current = status.get("upToDateReplicas", status.get("updatedReplicas", status.get("replicas", 0)))
    if current < status.get("replicas", 0) or status.get("replicas", _replicas(pool)) < _replicas(pool):
        return Outcome("refused", "PoolChanging", f"{title} is rolling out or growing")
    return None


def _runs(machine: Object, node: Object) -> bool:
    """Where both have a provider's ID, that alone decides: a name may be another cluster's."""
    ours, theirs = ((each.get("spec") or {}).get("providerID") for each in (node, machine))
    if ours and theirs:
        return bool(ours == theirs)
    return bool(machine["metadata"]["name"] == _annotations(node).get(f"{_API}/machine"))


def _owner(manifest: Object) -> Object | None:
    owners = [each for each in manifest["metadata"].get("ownerReferences") or () if each["kind"] != "Cluster"]
    return next((each for each in owners if each.get("controller") or each["kind"] in _POOL_KINDS), None)


def _annotations(manifest: Object) -> Object:
    return manifest["metadata"].get("annotations") or {}


def _replicas(pool: Object) -> int:
    return int((pool.get("spec") or {}).get("replicas", 1))
