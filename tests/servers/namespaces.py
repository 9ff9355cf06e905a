"""A namespace that lasts for one test."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tests.servers.api import Api


@asynccontextmanager
async def fresh_namespace(api: Api) -> AsyncIterator[str]:
    created = await api.post("/api/v1/namespaces", {"metadata": {"generateName": "test-"}})
    name = created["metadata"]["name"]
    try:
        yield name
    finally:
        # First, so that nothing more can be created in it.
        await api.delete(f"/api/v1/namespaces/{name}")
        # The namespace controller starts late, and would wait for a kubelet to end the bound pods.
        await api.delete(f"/apis/batch/v1/namespaces/{name}/jobs", propagationPolicy="Background")
        await api.delete(f"/api/v1/namespaces/{name}/pods", gracePeriodSeconds=0)
