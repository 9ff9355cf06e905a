"""Cluster API's Machines, on a real API server with made-up CRDs and none of its controllers."""

import asyncio
from contextlib import aclosing

import pytest

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError
from jobtide.connectors.kubernetes.nodes.machines import Machines
from jobtide.tools.simulator.objects import named
from tests.e2e.pool import bare_crd
from tests.servers.objects import path_of
from tests.servers.waiting import eventually

GROUP = "cluster.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
KINDS = ("Machine", "MachineSet", "MachineDeployment", "MachinePool")


class Fleet:
    def __init__(self, pool):
        self._pool, self._api = pool, pool.api

    async def create(self, *names, annotations=None, **status):
        await self._pool.add_nodes(*names)
        size = {"replicas": len(names)}
        self.deployment = await self.add(
            "MachineDeployment", "workers", None, annotations, spec=size, status=status
        )
        machine_set = await self.add("MachineSet", "workers-1", self.deployment, spec=size)
        for name in names:
            await self.add(
                "Machine", name, machine_set, spec={"providerID": f"test://{self._pool.full(name)}"}
            )

    async def add(self, kind, name, owner, annotations=None, **body):
        metadata = {"annotations": annotations or {}}
        if owner:
            identity = {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [{"apiVersion": API_VERSION, "kind": owner["kind"], **identity}]
        manifest = named(kind, name, self._pool.namespace, apiVersion=API_VERSION, metadata=metadata, **body)
        return await self._pool.objects.create(manifest)

    async def state(self):
        """The pool's replicas, and the Machines that are marked to go first."""
        machines = (await self._api.get(f"/apis/{API_VERSION}/namespaces/{self._pool.namespace}/machines"))[
            "items"
        ]
        marked = [
            each["metadata"]
            for each in machines
            if f"{GROUP}/delete-machine" in each["metadata"].get("annotations", {})
        ]
        return (await self._api.get(path_of(self.deployment)))["spec"]["replicas"], [
            each["name"] for each in marked
        ]


@pytest.fixture
async def fleet(pool):
    definitions = [bare_crd(GROUP, "v1beta2", kind) for kind in KINDS]
    await pool.install(*definitions)
    return Fleet(pool)


@pytest.fixture
async def client(cluster):
    async with aclosing(await KubernetesClient.connect(cluster.kubeconfig)) as connected:
        yield connected


class Dying:
    """A client whose process dies at one of its writes, before or after the server gets it."""

    def __init__(self, client, writes_left, delivered):
        self.get = client.get
        self._client, self._writes_left, self._delivered = client, writes_left, delivered

    async def write(self, *request):
        if self._writes_left or self._delivered:
            await self._client.write(*request)
        if not self._writes_left:
            self.last_request = request
            raise ApiError(NO_REPLY, "Killed", "")
        self._writes_left -= 1


async def test_a_kill_at_each_step_of_a_drain_removes_one_machine(pool, fleet, running):
    await fleet.create("going", "kept")
    await pool.objects.create(pool.pod("ballast", "kept", "3"))
    await pool.add_replica("web", "going")
    pool.ends_pods = False
    await pool.add_policy(removal="ClusterAPI")

    for phase in ("settling", "evicting"):
        await pool.until_phase("going", phase)
        await running.crash_and_restart(wait=False)
    await eventually(lambda: pool.evicted, timeout=30)
    await running.crash_and_restart(wait=False)
    await pool.api.delete(f"/api/v1/namespaces/{pool.namespace}/pods/web", gracePeriodSeconds=0)
    await pool.until_phase("going", "removing")
    removing = pool.nodes["going"]["metadata"]
    await running.crash_and_restart(wait=False)
    await pool.until_phase("going", "released")

    # As if it had died between lowering the pool and noting that on the node.
    await running.kill()
    marks = {key: removing[key] for key in ("labels", "annotations")}
    await pool.api.patch(f"/api/v1/nodes/{pool.full('going')}", {"metadata": marks})
    await pool.until_phase("going", "removing")
    await running.crash_and_restart(wait=False)
    await pool.until_phase("going", "released")
    assert (await fleet.state(), pool.cordoned, pool.evicted) == ((1, ["going"]), ["going"], ["web"])


async def test_a_removal_that_is_cut_short_at_any_write_is_finished_or_undone(pool, fleet, client):
    cuts = [(writes, delivered) for writes in (0, 1) for delivered in (False, True)]
    await fleet.create(*(f"{fate}{index}" for fate in ("again", "spared") for index in range(len(cuts))))
    for index, cut in enumerate(cuts):
        dying = {fate: Dying(client, *cut) for fate in ("again", "spared")}
        with pytest.raises(ApiError):
            await Machines(dying["spared"]).remove(pool.full(f"spared{index}"))
        spared = await Machines(client).spare(pool.full(f"spared{index}"))
        assert spared.reason == ("TooLate" if cut == (1, True) else "")
        if cut == (1, False):
            with pytest.raises(
                ApiError, match="has been modified"
            ):  # the dead process's request, arriving late
                await client.write(*dying["spared"].last_request)
        with pytest.raises(ApiError):
            await Machines(dying["again"]).remove(pool.full(f"again{index}"))
        assert (await Machines(client).remove(pool.full(f"again{index}"))).result == "done"

    assert await fleet.state() == (3, ["again0", "again1", "again2", "again3", "spared3"])


async def test_eighteen_removals_at_once_lower_the_pool_by_eighteen_and_not_below_its_minimum(
    pool, fleet, client
):
    names = [f"n{index:02}" for index in range(20)]
    await fleet.create(*names, annotations={f"{GROUP}/cluster-api-autoscaler-node-group-min-size": "2"})
    machines = Machines(client)

    outcomes = await asyncio.gather(*(machines.remove(pool.full(name)) for name in [*names[:18], *names]))
    assert [each.reason for each in outcomes] == [""] * 36 + ["PoolAtMinimum"] * 2
    assert await fleet.state() == (2, names[:18])

    await pool.api.patch(
        path_of(fleet.deployment), {"spec": {"replicas": 9}, "status": {"replicas": 9, "upToDateReplicas": 4}}
    )
    assert (await machines.remove(pool.full(names[-1]))).reason == "PoolChanging"
    await pool.add_nodes("stray")
    assert (await machines.remove(pool.full("stray"))).reason == "NoMachine"


async def test_a_machine_whose_removal_was_cut_short_is_not_taken_in_place_of_the_next(pool, fleet, client):
    await fleet.create("first", "second", "kept")
    dying, machines = Dying(client, 1, False), Machines(client)
    with pytest.raises(ApiError):
        await Machines(dying).remove(pool.full("first"))

    assert [(await machines.remove(pool.full("second"))).result for _ in range(2)][-1] == "done"
    assert await fleet.state() == (2, ["second"])
    assert (await machines.remove(pool.full("first"))).result == "done"
    assert await fleet.state() == (1, ["first", "second"])


async def test_a_machine_is_spared_though_its_pool_admits_no_change(pool, fleet, client):
    await fleet.create("n0")

    class Rejected:
        get = client.get

        async def write(self, method, path, *request):
            if "/machinedeployments/" in path:
                raise ApiError(422, "Invalid", "a webhook finds fault with the pool")
            await client.write(method, path, *request)

    machines = Machines(Rejected())
    with pytest.raises(ApiError):
        await machines.remove(pool.full("n0"))
    assert ((await machines.spare(pool.full("n0"))).result, await fleet.state()) == ("done", (1, []))
