"""A pool of made-up nodes for one test, which no other test's pods can land on."""

import asyncio
from contextlib import AsyncExitStack, aclosing, suppress

from jobtide.tools.simulator.objects import HOSTNAME, named, node, pod, policy
from tests.servers.api import Api, ApiError
from tests.servers.objects import Objects, collection, path_of
from tests.servers.waiting import eventually

QUICK = {"unneededTime": "0s", "delayAfterAdd": "0s", "settleTime": "1s", "removal": "DeleteNode"}


def bare_crd(group, version, kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [served],
    }
    return named(
        "CustomResourceDefinition", f"{plural}.{group}", apiVersion="apiextensions.k8s.io/v1", spec=spec
    )


class Pool:
    """Nodes go by short names. It also plays their kubelets, as far as ending deleted pods."""

    def __init__(self, api: Api, namespace: str) -> None:
        self.api, self.namespace = api, namespace
        self.nodes = {}  # as a watch shows them
        self.most_cordoned = 0
        self.ever_cordoned = set()
        self.evicted = []
        self.ends_pods = True
        self.changed = asyncio.Event()
        self.placement = {
            "nodeSelector": {"pool": namespace},
            "tolerations": [{"key": "pool", "value": namespace}],
        }

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        self.objects = await self._stack.enter_async_context(Objects(self.api))
        self._tasks = [asyncio.create_task(self._watch_nodes()), asyncio.create_task(self._watch_pods())]
        return self

    async def __aexit__(self, *exc_info):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._stack.aclose()

    def full(self, name):
        return f"{self.namespace}-{name}"

    @property
    def cordoned(self):
        return sorted(name for name, each in self.nodes.items() if each["spec"].get("unschedulable"))

    def phase(self, name):
        return (
            self.nodes[name]["metadata"]["labels"].get("jobtide.dev/state") if name in self.nodes else "gone"
        )

    async def until_phase(self, name, phase):
        """At once, since some phases last milliseconds."""
        async with asyncio.timeout(30):
            while self.phase(name) != phase:
                self.changed.clear()
                await self.changed.wait()

    async def add_nodes(self, *names, **spec):
        taints = [{"key": "pool", "value": self.namespace, "effect": "NoSchedule"}]
        labels = {"pool": self.namespace}
        await self.objects.create_all(
            *(
                node(
                    self.full(name),
                    labels=labels,
                    taints=taints,
                    providerID=f"test://{self.full(name)}",
                    **spec,
                )
                for name in names
            )
        )
        await eventually(lambda: self.nodes.keys() >= set(names))

    async def add_policy(self, only=None, **spec):
        selector = {"matchLabels": {HOSTNAME: self.full(only)} if only else {"pool": self.namespace}}
        return await self.objects.create(policy(self.namespace, nodeSelector=selector, **QUICK | spec))

    def pod(self, name, on="", cpu="1", **more):
        return pod(
            name, on and self.full(on), cpu, owner="", namespace=self.namespace, **self.placement, **more
        )

    async def add_replica(self, app, on, cpu="1"):
        """A pod that a ReplicaSet then adopts, so that it starts on this node and its successor is free."""
        made = await self.objects.create(self.pod(app, on, cpu))
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        await self.api.patch(f"{path_of(made)}/status", {"status": status})
        await asyncio.sleep(0.2)  # or the controller may make a pod before it has heard of this one
        template = {"metadata": {"labels": {"app": app}}, "spec": self.pod(app, "", cpu)["spec"]}
        spec = {"replicas": 1, "selector": {"matchLabels": {"app": app}}, "template": template}
        await self.objects.create(named("ReplicaSet", app, self.namespace, spec=spec))

        async def is_adopted():
            return (await self.api.get(path_of(made)))["metadata"].get("ownerReferences")

        await eventually(is_adopted)

    async def install(self, *definitions):
        async def is_served(definition):
            spec = definition["spec"]
            with suppress(ApiError):
                return await self.api.get(
                    f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
                )

        for definition in definitions:
            with suppress(ApiError):  # they stay, since a CRD takes seconds to go
                await self.api.post(collection(definition), definition)
            await eventually(lambda definition=definition: is_served(definition))

    async def pods(self):
        """Their nodes, by name."""
        pods = (await self.api.get(f"/api/v1/namespaces/{self.namespace}/pods"))["items"]
        return {each["metadata"]["name"]: self._short(each["spec"].get("nodeName", "")) for each in pods}

    def _short(self, name):
        return name.removeprefix(f"{self.namespace}-")

    async def _watch_nodes(self):
        async with aclosing(
            self.api.watch("/api/v1/nodes", labelSelector=f"pool={self.namespace}")
        ) as changes:
            async for change, manifest in changes:
                name = self._short(manifest["metadata"]["name"])
                self.nodes[name] = manifest
                if change == "DELETED":
                    del self.nodes[name]
                self.most_cordoned = max(self.most_cordoned, len(self.cordoned))
                self.ever_cordoned.update(self.cordoned)
                self.changed.set()

    async def _watch_pods(self):
        async with aclosing(self.api.watch(f"/api/v1/namespaces/{self.namespace}/pods")) as changes:
            async for _, manifest in changes:
                name = manifest["metadata"]["name"]
                if "deletionTimestamp" in manifest["metadata"] and name not in self.evicted:
                    self.evicted.append(name)
                    if self.ends_pods:
                        await self.objects.delete(manifest)
