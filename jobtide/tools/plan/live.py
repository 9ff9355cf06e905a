"""Reading the cluster from its API server."""

import asyncio
from http import HTTPStatus

from jobtide.cluster import cluster_client
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.errors import RunError
from jobtide.tools.plan.assembly import KINDS, Assembly


def read_live(assembly: Assembly) -> None:
    async def read() -> None:
        async with cluster_client() as client:
            await read_cluster(client, assembly)

    asyncio.run(read())


async def read_cluster(client: KubernetesClient, assembly: Assembly) -> None:
    for name, kind in KINDS.items():
        try:
            async for page in client.pages(kind.resource.path(), {}):
                for manifest in page.get("items") or ():
                    assembly.add(name, manifest)
        except ApiError as error:
            if not (kind.custom and error.status == HTTPStatus.NOT_FOUND):
                raise RunError(f"can't list {kind.resource.plural}: {error.message}") from None
