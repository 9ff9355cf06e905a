"""Reading the cluster from its API server."""

import asyncio
from http import HTTPStatus

from connectors.kubernetes.client import KubernetesClient
from connectors.kubernetes.errors import ApiError
from connectors.kubernetes.watch import pages
from jobtide.errors import InputError, RunError
from jobtide.plan.assembly import KINDS, Assembly
from pipeline.records.problem import ProblemError


def read_live(assembly: Assembly) -> None:
    asyncio.run(_read(assembly))


async def _read(assembly: Assembly) -> None:
    try:
        client = await KubernetesClient.connect()
    except ProblemError as error:
        raise InputError(error.problem.message) from None
    try:
        for name, kind in KINDS.items():
            try:
                async for page in pages(client, kind.resource.path(), {}):
                    for manifest in page.get("items") or ():
                        assembly.add(name, manifest)
            except ApiError as error:
                if not (kind.custom and error.status == HTTPStatus.NOT_FOUND):
                    raise RunError(f"can't list {kind.resource.plural}: {error.message}") from None
    finally:
        await client.aclose()
