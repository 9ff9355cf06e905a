"""Reading the cluster from its API server."""

import asyncio
from collections.abc import Collection
from http import HTTPStatus

from jobtide.cluster import cluster_client
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.watch import served
from jobtide.errors import RunError
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.tools.plan.assembly import KINDS, Assembly


def read_live(assembly: Assembly, trial: Collection[Policy]) -> None:
    async def read() -> None:
        async with cluster_client() as client:
            await read_cluster(client, assembly, trial)

    asyncio.run(read())


async def read_cluster(client: KubernetesClient, assembly: Assembly, trial: Collection[Policy] = ()) -> None:
    """`trial` are the policies that will stand in for the cluster's own."""
    cluster = assembly.cluster
    for kind in KINDS.values():
        if not kind.matters(trial or cluster.policies.values(), cluster.nodes.values()):
            continue
        try:
            async for page in client.pages((await served(client, kind.resource)).path(), {}):
                for manifest in page.get("items") or ():
                    assembly.add(kind, manifest)
        except ApiError as error:
            if not (kind.custom and error.status == HTTPStatus.NOT_FOUND):
                raise RunError(f"can't list {kind.resource.plural}: {error.message}") from None
