"""The release `jobtide` on a test cluster. There is no kubelet, so a process stands in for its pod."""

import asyncio
from base64 import b64decode
from contextlib import suppress
from copy import copy

import yaml

from tests.deploy.helm import CHART, helm
from tests.e2e.process import Jobtide
from tests.servers.api import Api, ApiError
from tests.servers.waiting import eventually


class Release:
    def __init__(self, cluster, api, namespace, folder):
        self.namespace = namespace
        self._cluster, self._api = cluster, api
        self._kubeconfig = folder / "kubeconfig"
        self.pod = Jobtide(self._kubeconfig, folder / "jobtide.log")

    async def __aenter__(self):
        await self.pod.__aenter__()
        return self

    async def __aexit__(self, *exc_info):
        await self.pod.__aexit__(*exc_info)
        print(self.pod.log_file.read_text()[-20_000:])
        await self.uninstall()

    async def install(self, chart=CHART, **values):
        """Or upgrade. Returns what Helm prints."""
        printed = await self._helm("upgrade", "--install", "jobtide", chart, values=values)
        account = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/jobtide"
        self._token = (await self._api.post(f"{account}/token", {"spec": {}}))["status"]["token"]
        return printed

    async def uninstall(self):
        await self._helm("uninstall", "jobtide", "--ignore-not-found")

    async def objects(self):
        return list(filter(None, yaml.safe_load_all(await self._helm("get", "manifest", "jobtide"))))

    async def template(self):
        deployment = await self._api.get(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/jobtide")
        return deployment["spec"]["template"]

    async def start(self):
        """With the container's arguments and environment, and its service account's token."""
        pod = (await self.template())["spec"]
        (container,) = pod["containers"]
        command, http, *flags = container["args"]
        # The process gets a free loopback port in its place.
        assert (pod["serviceAccountName"], command, http) == ("jobtide", "run", "--http=:8080")
        env = {each["name"]: await self._value(each) for each in container.get("env", ())}
        config = yaml.safe_load(self._cluster.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": self._token}
        config["contexts"][0]["context"]["namespace"] = self.namespace
        self._kubeconfig.write_text(yaml.safe_dump(config))
        await eventually(self._serves_scaled_jobs)
        await self.pod.start(*flags, env=env)
        await eventually(lambda: any(entry["message"].startswith("Leading") for entry in self.pod.log))

    async def _serves_scaled_jobs(self):
        """For a moment after its CRD has changed, the server answers 429, and jobtide would warn of that."""
        with suppress(ApiError):
            return await self._api.get("/apis/jobtide.dev/v1alpha1/scaledjobs", resourceVersion="0")

    def account(self):
        """A client that is logged in as the service account."""
        cluster = copy(self._cluster)
        cluster.token = self._token
        return Api(cluster)

    @property
    def complaints(self):
        """But for the verdict on a Job that a test has failed, which comes only if it lasts 10 s longer."""
        entries = [each for each in self.pod.log if each["level"] != "info"]
        has_failed = any(each.get("type") == "message.dead-letter" for each in entries)
        return [
            each["message"] for each in entries if not (has_failed and each.get("reason") == "JobsFailing")
        ]

    async def _value(self, variable):
        source = variable["valueFrom"]["secretKeyRef"]
        secret = await self._api.get(f"/api/v1/namespaces/{self.namespace}/secrets/{source['name']}")
        return b64decode(secret["data"][source["key"]]).decode()

    async def _helm(self, *arguments, values=None):
        place = f"--namespace={self.namespace}"
        return await asyncio.to_thread(
            helm, *arguments, place, values=values, kubeconfig=self._cluster.kubeconfig
        )
