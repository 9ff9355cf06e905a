"""Creating objects of any kind, and leaving none of them behind."""

import asyncio
from contextlib import suppress

from tests.servers.api import Api, ApiError, Object

_API_VERSIONS = {
    "PodDisruptionBudget": "policy/v1",
    "ProvisioningRequest": "autoscaling.x-k8s.io/v1",
    "ReplicaSet": "apps/v1",
    "Job": "batch/v1",
    "ScaleDownPolicy": "jobtide.dev/v1alpha1",
}
_AT_ONCE = 16


def collection(manifest: Object) -> str:
    version, namespace = manifest["apiVersion"], manifest["metadata"].get("namespace")
    kind = manifest["kind"].lower()
    plural = f"{kind}es" if kind.endswith("s") else f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"


def path_of(manifest: Object) -> str:
    return f"{collection(manifest)}/{manifest['metadata']['name']}"


class Objects:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._made: list[Object] = []
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def __aenter__(self) -> "Objects":
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await asyncio.gather(*(self.delete(each) for each in reversed(self._made)))

    async def create(self, manifest: Object) -> Object:
        manifest = {"apiVersion": _API_VERSIONS.get(manifest["kind"], "v1"), **manifest}
        async with self._turns:
            made = await self._api.post(collection(manifest), manifest)
        self._made.append(made)
        return made

    async def create_all(self, *manifests: Object) -> list[Object]:
        return await asyncio.gather(*map(self.create, manifests))

    async def delete(self, manifest: Object) -> None:
        async with self._turns:
            with suppress(ApiError):
                if manifest["metadata"].get("finalizers"):  # no controller here would lift them
                    await self._api.patch(path_of(manifest), {"metadata": {"finalizers": None}})
                await self._api.delete(
                    path_of(manifest), gracePeriodSeconds=0, propagationPolicy="Background"
                )
