"""Removing a node's Cluster API Machine, exactly once.

Marking a Machine for deletion only ranks it; lowering its pool's replicas removes it, and doing that twice
removes another. So the same conditional write that lowers them notes the Machine's UID on the pool.
"""

import asyncio
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import DONE, ApiError, Outcome
from jobtide.connectors.kubernetes.nodes.decode.facts import (
    DELETE_FIRST,
    LOWERED_FOR,
    OURS,
    RESOURCES,
    annotations_of,
    decode_machine,
    decode_machine_group,
)
from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.connectors.kubernetes.nodes.decode.values import key_of
from jobtide.connectors.kubernetes.resources import NODES, Object
from jobtide.connectors.kubernetes.watch import served
from jobtide.pipeline.events.process import Result
from jobtide.pipeline.records.nodes.facts import GROUP_KINDS, PASSING, Fleet, MachineGroup
from jobtide.pipeline.specs.groups import GROUP

_SPARED = f"{GROUP}/spared-at"


@dataclass(frozen=True, slots=True)
class _Found:
    """What the API server has just said."""

    fleet: Fleet
    key: str | None  # of the node's Machine
    machines: dict[str, Object]
    pool: Object | None = None
    group: MachineGroup = field(default_factory=MachineGroup)  # the same, decoded

    def is_marked(self, key: str) -> bool:
        """By us, with no lowering to match."""
        return annotations_of(self.machines[key]).get(DELETE_FIRST) == OURS and not self.fleet.is_going(key)


class Machines:
    def __init__(self, client: KubernetesClient) -> None:
        self._client = client
        self._one_at_a_time = asyncio.Lock()  # or parallel removals would only conflict with each other

    async def remove(self, node: str, *, dry_run: bool = False) -> Outcome:
        async with self._one_at_a_time:
            found = await self._find(node)
            fleet, key, pool, query = found.fleet, found.key, found.pool, "?dryRun=All" if dry_run else ""
            if key and fleet.is_going(key):
                return DONE
            if problem := fleet.objection(key):
                result: Result = "unknown" if problem.reason in PASSING else "refused"
                return Outcome(result, problem.reason, problem.message)
            assert key
            machine = found.machines[key]
            uid = machine["metadata"]["uid"]
            if pool is None:
                options = {"preconditions": {"uid": uid}, "dryRun": ["All"] if dry_run else []}
                await self._client.write("DELETE", _path(machine), options)
                return DONE
            siblings = [each for each in found.machines if fleet.pool_of(each) == fleet.pool_of(key)]
            rivals = [each for each in siblings if each != key and found.is_marked(each)]
            if rivals and not dry_run:
                # Cluster API might take one of them for this one, which would then stay for good.
                await self._unmark(pool, *(found.machines[each] for each in rivals))
                return Outcome("unknown", "Changed", "another Machine's removal had to be undone first")
            if DELETE_FIRST not in annotations_of(machine):
                await self._patch(machine, {DELETE_FIRST: OURS}, query)
            uids = [each["metadata"]["uid"] for each in found.machines.values()]
            receipt = ",".join([*(each for each in uids if each in found.group.lowered_for), uid])
            await self._patch(pool, {LOWERED_FOR: receipt}, query, replicas=found.group.replicas - 1)
            return DONE

    async def spare(self, node: str) -> Outcome:
        async with self._one_at_a_time:
            try:
                found = await self._find(node)
            except ApiError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                return DONE  # what we can't read, we can't have begun to remove
            if found.key and found.fleet.is_going(found.key):
                return Outcome("refused", "TooLate", f"the Machine of {node} is being removed")
            if found.key and found.pool and found.is_marked(found.key):
                await self._unmark(found.pool, found.machines[found.key])
            return DONE

    async def _unmark(self, pool: Object, *machines: Object) -> None:
        """Changing the pool first voids a lowering that a dead process may still have on its way."""
        try:
            await self._patch(pool, {_SPARED: pool["metadata"]["resourceVersion"]})
        except ApiError as error:
            if not error.is_refusal:  # as that lowering would be
                raise
        for machine in machines:
            await self._patch(machine, {DELETE_FIRST: None})

    async def _patch(self, seen: Object, annotations: Object, query: str = "", **spec: int) -> None:
        metadata = {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": annotations}
        patch = {"metadata": metadata} | ({"spec": spec} if spec else {})
        try:
            await self._client.write("PATCH", _path(seen) + query, patch, MERGE_PATCH)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            # It is worth another try.
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, "Changed", error.message) from None

    async def _find(self, name: str) -> _Found:
        client = self._client
        node = decode_node(await client.get(NODES.path(name=name)))
        try:
            resource = await served(client, RESOURCES["Machine"])
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return _Found(Fleet({}, {}), None, {})
        listed = await client.get(resource.path(node.machine.partition("/")[0]))
        manifests = {key_of(each): each for each in listed.get("items") or ()}
        machines = {key: decode_machine(each) for key, each in manifests.items()}
        key = Fleet(machines, {}).machine_of(node)
        owner, groups, pool, group = machines[key].owner if key else "", {}, None, MachineGroup()
        while owner.partition("/")[0] in GROUP_KINDS and owner not in groups:
            kind, namespace, name = owner.split("/")
            pool = await client.get(replace(RESOURCES[kind], version=resource.version).path(namespace, name))
            group = groups[owner] = decode_machine_group(kind, pool)
            owner = group.owner
        return _Found(Fleet(machines, groups), key, manifests, pool, group)


def _path(manifest: Object) -> str:
    metadata, version = manifest["metadata"], manifest["apiVersion"].partition("/")[2]
    return replace(RESOURCES[manifest["kind"]], version=version).path(metadata["namespace"], metadata["name"])
