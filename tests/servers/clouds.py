"""Emulators of SQS and Azure queues. Neither shows a cloud's staleness, and ElasticMQ takes any key."""

import base64
import secrets
from pathlib import Path

import trustme

from tests.servers.install import install_jars, install_node_package, java, node
from tests.servers.kafka import JAVA_FLAGS
from tests.servers.ports import LOOPBACK, is_listening
from tests.servers.server import Server

POM = Path(__file__).with_name("elasticmq-pom.xml")


class ElasticMQ(Server):
    port: int
    url: str

    def _start(self) -> None:
        self.port = self._port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        config = self._write(
            "elasticmq.conf",
            f"""include classpath("application.conf")
            node-address {{ host = "{LOOPBACK}", port = {self.port} }}
            rest-sqs {{ bind-hostname = "{LOOPBACK}", bind-port = {self.port}, sqs-limits = strict }}
            rest-stats.enabled = false
            pekko.http.server.max-connections = 4096
            """,
        )
        jars = f"{install_jars('elasticmq', POM)}/*"
        main = "org.elasticmq.server.Main"
        self._node = self._launch(java(), *JAVA_FLAGS, f"-Dconfig.file={config}", "-cp", jars, main)
        self._node.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        return is_listening(self.port)


class Azurite(Server):
    account = "jobtide"
    scheme = "http"
    key: str
    port: int
    url: str

    def connection(self, *, key: str = "", url: str = "") -> str:
        return f"AccountName={self.account};AccountKey={key or self.key};QueueEndpoint={url or self.url};"

    def _start(self) -> None:
        self.port, self.key = self._port(), base64.b64encode(secrets.token_bytes(32)).decode()
        self.url = f"{self.scheme}://{LOOPBACK}:{self.port}/{self.account}"
        self._node = self._launch(
            node(),
            install_node_package("azurite", "3.37.0") / "dist/src/queue/main.js",
            *("--queueHost", LOOPBACK, "--queuePort", str(self.port), "--silent", "--inMemoryPersistence"),
            *("--disableTelemetry", "--skipApiVersionCheck", *self._options()),
            env={"AZURITE_ACCOUNTS": f"{self.account}:{self.key}"},
        )
        self._node.wait_until(self._is_ready)

    def _options(self) -> tuple[str | Path, ...]:
        return ()

    def _is_ready(self) -> bool:
        return is_listening(self.port)


class AzuriteWithTokens(Azurite):
    """It checks a token's issuer, audience and times, but not its signature."""

    scheme = "https"
    suffix = "queue.localhost"
    authority: trustme.CA

    def _options(self) -> tuple[str | Path, ...]:
        self.authority = trustme.CA()
        issued = self.authority.issue_cert(LOOPBACK, f"{self.account}.{self.suffix}")
        cert = self._write("cert.pem", issued.cert_chain_pems[0].bytes().decode())
        key = self._write("key.pem", issued.private_key_pem.bytes().decode())
        return "--oauth", "basic", "--cert", cert, "--key", key
