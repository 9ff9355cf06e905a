"""Real NATS servers with JetStream: one alone, and a cluster of three."""

import shutil
from urllib.request import Request

import orjson

from tests.servers.install import install_debian
from tests.servers.ports import LOOPBACK
from tests.servers.server import Server, fetch


class Nats(Server):
    # Each node has an address of its own and the same ports, as in Kubernetes.
    hosts: tuple[str, ...] = (LOOPBACK,)

    def _start(self) -> None:
        program = shutil.which("nats-server") or install_debian("nats-server") / "usr/sbin/nats-server"
        self.port, self.monitoring_port, routing_port = self._port(), self._port(), self._port()
        self.url, self.nodes = f"nats://{LOOPBACK}:{self.port}", {}
        routes = ",".join(f"nats://{host}:{routing_port}" for host in self.hosts)
        for host in self.hosts:
            flags = ["-js", "-sd", host, "-a", host, "-p", str(self.port), "-m", str(self.monitoring_port)]
            if len(self.hosts) > 1:
                flags += ["-n", host.replace(".", "-"), "--cluster_name", "test", "--routes", routes]
                flags += ["--cluster", f"nats://{host}:{routing_port}"]
            self._node = self.nodes[host] = self._launch(program, *flags)
        self._node.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        report = orjson.loads(fetch(Request(f"http://{LOOPBACK}:{self.monitoring_port}/jsz")))
        return len(self.hosts) == 1 or bool(report.get("meta_cluster", {}).get("leader"))


class NatsCluster(Nats):
    hosts = (LOOPBACK, "127.0.0.2", "127.0.0.3")
