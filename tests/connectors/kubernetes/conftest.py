import asyncio
import itertools
from contextlib import AsyncExitStack

import pytest
import yaml

from jobtide.connectors.kubernetes.client import KubernetesClient
from tests.connectors.kubernetes.crds import install_crds
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"


@pytest.fixture
def write_kubeconfig(cluster, tmp_path):
    install_crds(cluster)
    numbers = itertools.count()

    def write(*, server=None, user=None, path=None):
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = server or cluster.url
        config["users"][0]["user"] = user or {"token": cluster.token}
        path = path or tmp_path / f"kubeconfig-{next(numbers)}"
        path.write_text(yaml.safe_dump(config))
        return path

    return write


@pytest.fixture
async def connect(write_kubeconfig):
    async with AsyncExitStack() as stack:

        async def connect(kubeconfig=None, **settings):
            client = await KubernetesClient.connect(kubeconfig or write_kubeconfig(**settings))
            stack.push_async_callback(client.aclose)
            return client

        yield connect


@pytest.fixture
async def client(connect):
    return await connect()


@pytest.fixture
async def proxy(cluster):
    async with Proxy(cluster.port) as running:
        yield running


@pytest.fixture
async def proxied_client(cluster, connect, proxy):
    return await connect(server=proxy.reroute(cluster.url))


@pytest.fixture
async def background(connect):  # `connect`, so that the clients outlast the tasks.
    """Starts coroutines that must go on until the test ends."""
    tasks = []
    yield lambda coroutine: tasks.append(asyncio.create_task(coroutine))
    for task in tasks:
        task.cancel()
    for ending in await asyncio.gather(*tasks, return_exceptions=True):
        assert isinstance(ending, asyncio.CancelledError), ending


class Account:
    """A service account that starts with no rights."""

    name = "limited"

    def __init__(self, api, namespace, client):
        self._api, self._namespace, self.client = api, namespace, client

    async def grant(self, group, resource, *verbs):
        metadata = {"name": "-".join((resource.replace("/", "-"), *verbs))}
        rules = [{"apiGroups": [group], "resources": [resource], "verbs": verbs}]
        subjects = [{"kind": "ServiceAccount", "name": self.name, "namespace": self._namespace}]
        binding = {"metadata": metadata, "subjects": subjects, "roleRef": {"kind": "Role"} | metadata}
        await self._api.post(
            f"{RBAC}/namespaces/{self._namespace}/roles", {"metadata": metadata, "rules": rules}
        )
        await self._api.post(f"{RBAC}/namespaces/{self._namespace}/rolebindings", binding)
        action = {"namespace": self._namespace, "group": group, "resource": resource, "verb": verbs[0]}
        review = {
            "user": f"system:serviceaccount:{self._namespace}:{self.name}",
            "resourceAttributes": action,
        }

        async def in_force():
            answer = await self._api.post(
                "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": review}
            )
            return answer["status"]["allowed"]

        await eventually(in_force)


@pytest.fixture
async def account(api, namespace, connect):
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    await api.post(accounts, {"metadata": {"name": Account.name}})
    issued = await api.post(f"{accounts}/{Account.name}/token", {"spec": {}})
    return Account(api, namespace, await connect(user={"token": issued["status"]["token"]}))
