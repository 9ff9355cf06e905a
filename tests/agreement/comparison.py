"""Asking `jobtide plan` and the real scheduler the same question about each cluster of a batch."""

import asyncio
import secrets
from dataclasses import dataclass
from pathlib import Path

import orjson
from click.testing import CliRunner

from jobtide.cli.plan import plan
from jobtide.tools.simulator.objects import policy
from tests.agreement.random_cluster import RandomCluster, cordoned
from tests.servers.api import Api
from tests.servers.namespaces import fresh_namespace
from tests.servers.objects import Objects, collection, path_of
from tests.servers.waiting import eventually

_CACHE_S = 1.0  # the scheduler hears of each kind by a watch of its own


@dataclass
class Answers:
    seed: int
    planned: dict
    scheduled: bool
    scheduler_says: str


async def compare(api: Api, seeds: range, scratch: Path) -> list[Answers]:
    run = f"r{secrets.token_hex(3)}"
    async with fresh_namespace(api) as first, fresh_namespace(api) as second, Objects(api) as objects:
        overhead = {"handler": "sandbox", "overhead": {"podFixed": {"cpu": "250m"}}}
        await objects.create(
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": run}, **overhead}
        )
        clusters = [RandomCluster(seed, (first, second), run) for seed in seeds]
        made = await asyncio.gather(*(objects.create_all(*each.objects) for each in clusters))
        plans = []
        for cluster, there in zip(clusters, made, strict=True):
            # As the API server would have stored it, with all its defaults.
            moving = await api.post(collection(cluster.moving), cluster.moving, dryRun="All")
            plans.append(_plan(cluster, [*there, moving], scratch))
        # As in a drain, the node stays and is cordoned.
        await asyncio.gather(
            *(api.patch(path_of(node), {"spec": cordoned(node["spec"])}) for node, *_ in made)
        )
        await asyncio.gather(*(_fill(objects, each) for each in clusters))
        await asyncio.sleep(_CACHE_S)
        found = await asyncio.gather(*(_schedule(api, objects, each) for each in clusters))
    return [Answers(seed, planned, *real) for seed, planned, real in zip(seeds, plans, found, strict=True)]


def _plan(cluster: RandomCluster, manifests: list[dict], scratch: Path) -> dict:
    manifests[-1]["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    selector = {"matchLabels": {f"host-{cluster.name}": cluster.nodes[0]}}
    dump = scratch / f"{cluster.name}.json"
    dump.write_bytes(
        orjson.dumps({"items": [*manifests, policy(nodeSelector=selector, utilizationThreshold=1)]})
    )
    result = CliRunner().invoke(plan, ["-f", str(dump), "-o", "json"], catch_exceptions=False)
    return orjson.loads(result.stdout)["nodes"][0]


async def _fill(objects: Objects, cluster: RandomCluster) -> None:
    """A pod that tolerates the cordon could go straight back, which is not the question."""
    if any(
        each.get("key", "").endswith("unschedulable")
        for each in cluster.moving["spec"].get("tolerations", ())
    ):
        containers = [
            {"name": "main", "image": "app", "resources": {"requests": {"ephemeral-storage": "1Ti"}}}
        ]
        metadata = {"name": f"{cluster.name}-filler", "namespace": cluster.moving["metadata"]["namespace"]}
        await objects.create(
            {
                "kind": "Pod",
                "metadata": metadata,
                "spec": {"nodeName": cluster.nodes[0], "containers": containers},
            }
        )
        resources = cluster.moving["spec"]["containers"][0].setdefault("resources", {})
        resources["requests"] = resources.get("requests", {}) | {"ephemeral-storage": "1"}


async def _schedule(api: Api, objects: Objects, cluster: RandomCluster) -> tuple[bool, str]:
    pod = await objects.create(cluster.moving | {"spec": cluster.moving["spec"] | {"nodeName": ""}})
    # The ephemeral volume controller's part.
    owner = {"apiVersion": "v1", "kind": "Pod", "controller": True} | {
        key: pod["metadata"][key] for key in ("name", "uid")
    }
    claims = []
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            name, spec = (
                f"{owner['name']}-{volume['name']}",
                volume["ephemeral"]["volumeClaimTemplate"]["spec"],
            )
            metadata = {"name": name, "namespace": pod["metadata"]["namespace"], "ownerReferences": [owner]}
            claims.append(
                await objects.create({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
            )

    async def answer():
        now = await api.get(path_of(pod))
        chosen = now["spec"].get("nodeName")
        for claim in claims:  # Nothing provisions here, so such a pod gets no further than this.
            annotations = (await api.get(path_of(claim)))["metadata"].get("annotations", {})
            chosen = chosen or annotations.get("volume.kubernetes.io/selected-node")
        if chosen:
            assert chosen in cluster.nodes[1:]
            return True, chosen
        refusals = [
            each["message"] for each in now["status"].get("conditions", ()) if each["status"] == "False"
        ]
        too_early = any("waiting for ephemeral volume" in each or "not found" in each for each in refusals)
        assert refusals and not too_early, refusals
        return False, refusals[0]

    return await eventually(answer, timeout=60, interval=0.5)
