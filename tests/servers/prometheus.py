"""A real Prometheus, which scrapes one port of loopback four times a second."""

from urllib.request import Request

import orjson

from tests.servers.install import install
from tests.servers.ports import LOOPBACK
from tests.servers.server import Server, fetch

PACKAGES = ("prometheus=2.34.0",)


class Prometheus(Server):
    def _start(self) -> None:
        program = install("prometheus", *PACKAGES) / "bin/prometheus"
        address, self.scraped_port = f"{LOOPBACK}:{self._port()}", self._port()
        self.url = f"http://{address}"
        targets = [{"targets": [f"{LOOPBACK}:{self.scraped_port}"]}]
        config = {
            "scrape_configs": [{"job_name": "queues", "scrape_interval": "250ms", "static_configs": targets}]
        }
        file = self._write("prometheus.yml", orjson.dumps(config).decode())
        self._node = self._launch(program, f"--config.file={file}", f"--web.listen-address={address}")
        self._node.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        return bool(fetch(Request(f"{self.url}/-/ready")))
