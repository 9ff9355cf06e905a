"""examples/etcd, installed from outside. Its queue is in the API server's own etcd."""

import asyncio
import secrets
from base64 import b64encode

import aiohttp
import orjson
import pytest

from jobtide import check_trigger
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests import commands
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.worker import Worker


class Keys:
    def __init__(self, url):
        self._url, self._waiting = url, []
        self.metadata = {"endpoint": url.removeprefix("http://"), "prefix": f"/{secrets.token_hex(4)}/"}

    async def publish(self, body=b"work"):
        key = b64encode(f"{self.metadata['prefix']}{secrets.token_hex(4)}".encode()).decode()
        self._waiting.append(key)
        await self._post("put", key=key, value=b64encode(body).decode())

    async def take(self):
        await self._post("deleterange", key=self._waiting.pop())
        return lambda: asyncio.sleep(0)

    async def _post(self, verb, **body):
        async with aiohttp.request("POST", f"{self._url}/v3/kv/{verb}", json=body) as reply:
            reply.raise_for_status()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return commands.unpack_wheel(commands.ROOT / "examples" / "etcd", tmp_path_factory.mktemp("etcd"))


async def test_it_is_short_and_conforms(cluster, site, monkeypatch):
    assert len((site / "jobtide_etcd.py").read_text().splitlines()) <= 150
    monkeypatch.syspath_prepend(site)
    keys, declared = Keys(cluster.etcd_url), type(TRIGGER_TYPES)()["etcd-keys"]
    with reserved_port() as dead:
        broken = [{"endpoint": f"{LOOPBACK}:{dead}"}, {"endpoint": f"{LOOPBACK}:{cluster.port}"}]
        await check_trigger(declared, keys.metadata, publish=keys.publish, take=keys.take, broken=broken)


async def test_it_scales_a_scaled_job(jobtide, scaled_jobs, cluster, namespace, site):
    await jobtide.start("--namespace", namespace, env={"PYTHONPATH": str(site)})
    keys = Keys(cluster.etcd_url)
    await scaled_jobs.apply(
        "worker", Worker("unused").job_spec(), {"type": "etcd-keys", "metadata": keys.metadata}
    )
    await scaled_jobs.until_reason("worker")
    for count, jobs in ((5, 5), (3, 8)):
        for _ in range(count):
            await keys.publish()
        await scaled_jobs.settles_at("worker", jobs, quiet_s=0.5)
    await scaled_jobs.until_status("worker", waiting=8)


def test_validate_knows_it_and_a_broken_one_stops_no_other(site, tmp_path):
    (info := tmp_path / "broken-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[jobtide.triggers]\nbroken = no_such_module:Type\n")
    triggers = [
        {"type": "etcd-keys", "metadata": {"endpoint": "a b", "prefix": "/a/", "valeu": "2"}},
        {"type": "broken", "metadata": {}},
    ]
    spec = {"jobTargetRef": Worker("unused").job_spec(), "triggers": triggers}
    manifest = {"apiVersion": "jobtide.dev/v1alpha1", "kind": "ScaledJob", "metadata": {"name": "a"}}
    (file := tmp_path / "a.json").write_bytes(orjson.dumps(manifest | {"spec": spec}))
    result = commands.jobtide("validate", file, PYTHONPATH=f"{site}:{tmp_path}")
    assert result.returncode == 1
    for words in (
        "endpoint: must be HOST:PORT",
        "did you mean value?",
        "(no_such_module:Type) can't be loaded",
    ):
        assert words in result.stderr
