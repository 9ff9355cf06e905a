"""A command's connection to the API server."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.errors import InputError, RunError
from jobtide.pipeline.records.problem import ProblemError


@asynccontextmanager
async def cluster_client() -> AsyncIterator[KubernetesClient]:
    try:
        async with aclosing(await KubernetesClient.connect()) as client:
            yield client
    except ProblemError as error:
        raise InputError(error.problem.message) from None
    except ApiError as error:
        raise RunError(error.message) from None
