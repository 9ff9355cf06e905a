"""An admission webhook that keeps some namespaces' Job creates waiting."""

import asyncio
import base64
import ssl
from contextlib import asynccontextmanager

import trustme
from aiohttp import web

from jobtide.connectors.kubernetes.resources import JOBS
from tests.connectors.kubernetes.samples import job
from tests.servers.ports import LOOPBACK
from tests.servers.waiting import eventually

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


class Gate:
    def __init__(self):
        self.held = []  # the name of each Job that has come to the gate
        self.is_installed = False
        self._opened = asyncio.Event()

    def open(self):
        self._opened.set()

    async def review(self, http_request):
        review = await http_request.json()
        request = review.pop("request")
        self.is_installed = True
        if not request["dryRun"]:
            self.held.append(request["name"])
            await self._opened.wait()
        return web.json_response(review | {"response": {"uid": request["uid"], "allowed": True}})


@asynccontextmanager
async def closed_gate(api, namespace, *others, everything=False):
    """With `everything`, it also holds Secrets, Events and the statuses of ScaledJobs."""
    gate, authority = Gate(), trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK).configure_cert(tls)
    app = web.Application()
    app.router.add_post("/", gate.review)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
    webhook = {
        "name": "gate.jobtide.test",
        "clientConfig": {
            "url": f"https://{LOOPBACK}:{runner.addresses[0][1]}/",
            "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        },
        "namespaceSelector": {
            "matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace, *others]}
            ]
        },
        "rules": [
            {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"]}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }

    if everything:
        resources = ["secrets", "events", "scaledjobs/status"]
        webhook["rules"].append(
            {"apiGroups": ["*"], "apiVersions": ["*"], "resources": resources, "operations": ["*"]}
        )

    async def is_installed():
        await api.post(JOBS.path(namespace), job("probe"), dryRun="All")
        return gate.is_installed

    await api.post(CONFIGURATIONS, {"metadata": {"name": namespace}, "webhooks": [webhook]})
    try:
        await eventually(is_installed)
        yield gate
    finally:
        gate.open()
        await api.delete(f"{CONFIGURATIONS}/{namespace}")
        await runner.cleanup()
