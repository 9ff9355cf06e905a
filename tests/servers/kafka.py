"""A real Apache Kafka node, with a listener for each way to connect."""

import asyncio
import base64
import secrets
import subprocess
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

import trustme
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from cryptography.hazmat.primitives import serialization

from tests.servers.install import install_jars
from tests.servers.install import java as java_program
from tests.servers.ports import LOOPBACK, is_listening
from tests.servers.process import StartFailed
from tests.servers.proxy import Proxy
from tests.servers.server import Server

POM = Path(__file__).with_name("kafka-pom.xml")
# A small heap, one collector thread and the quick compiler only: the machine is shared.
JAVA_FLAGS = ("-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
PROTOCOLS = {
    "plain": "PLAINTEXT",
    "proxied": "PLAINTEXT",
    "tls": "SSL",
    "mtls": "SSL",
    "sasl": "SASL_PLAINTEXT",
    "sasltls": "SASL_SSL",
    "brief": "SASL_PLAINTEXT",
    "controller": "PLAINTEXT",
}
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "inter.broker.listener.name": "PLAIN",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
    **{f"listener.name.brief.{each}.connections.max.reauth.ms": 1000 for each in ("plain", "scram-sha-256")},
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    # One node can't hold the default three copies.
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # The rest is for a quick start, few threads and short waits.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 4000,
    "metadata.max.idle.interval.ms": 0,
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "log.cleaner.backoff.ms": 250,
    "log.cleaner.dedupe.buffer.size": 2**21,
}


class Kafka(Server):
    """Each address is `host:port`. Anyone may do anything, until a test sets an ACL."""

    user = "jobtide"
    password: str
    address: str
    tls_address: str
    mtls_address: str  # demands a client certificate
    sasl_address: str  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, and OAUTHBEARER with unsigned tokens
    sasl_tls_address: str
    brief_login_address: str  # SASL, and a login lasts for a second
    proxied_address: str  # answers only inside `proxy()`
    ca_pem: str
    client_cert_pem: str
    client_key_pem: str

    @asynccontextmanager
    async def proxy(self) -> AsyncIterator[Proxy]:
        """Clients go where the broker tells them to, so one listener advertises this proxy's port."""
        async with Proxy(self._ports["proxied"], up=False) as proxy:
            proxy.port = self._proxy_port
            await proxy.up()
            yield proxy

    def _start(self) -> None:
        java = (
            java_program(),
            *JAVA_FLAGS,
            f"-Djava.io.tmpdir={self.folder}",
            "-cp",
            f"{install_jars('kafka', POM)}/*",
        )
        self.password = secrets.token_hex(8)
        self._ports = {name: self._port() for name in PROTOCOLS}
        self._proxy_port = self._port()
        addresses = {name: f"{LOOPBACK}:{port}" for name, port in self._ports.items()}
        self.address, self.proxied_address = addresses["plain"], f"{LOOPBACK}:{self._proxy_port}"
        self.tls_address, self.mtls_address = addresses["tls"], addresses["mtls"]
        self.sasl_address, self.sasl_tls_address = addresses["sasl"], addresses["sasltls"]
        self.brief_login_address = addresses["brief"]
        settings = {
            **SETTINGS,
            "listeners": _listeners(addresses),
            "advertised.listeners": _listeners({**addresses, "proxied": self.proxied_address}),
            "listener.security.protocol.map": _listeners(PROTOCOLS, ":"),
            "controller.quorum.bootstrap.servers": addresses["controller"],
            **self._issue_certificates(),
            **self._logins(),
        }
        config = self._write(
            "server.properties", "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        self._format(java, config)
        self._node = self._launch(*java, "kafka.Kafka", config)
        self._node.wait_until(self._is_ready)

    def _format(self, java: tuple[str, ...], config: Path) -> None:
        cluster_id = base64.urlsafe_b64encode(b"jobtide-" + secrets.token_bytes(8)).decode().rstrip("=")
        users = [f"--add-scram={each}=[name={self.user},password={self.password}]" for each in SCRAM]
        result = subprocess.run(
            [
                *java,
                "kafka.tools.StorageTool",
                "format",
                "--standalone",
                "-t",
                cluster_id,
                "-c",
                config,
                *users,
            ],
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            raise StartFailed(f"Kafka's storage wasn't formatted:\n{(result.stdout + result.stderr)[-2000:]}")

    def _issue_certificates(self) -> dict[str, object]:
        authority = trustme.CA()
        server, client = authority.issue_cert(LOOPBACK), authority.issue_cert("jobtide-client")
        self.ca_pem = authority.cert_pem.bytes().decode()
        self.client_cert_pem = client.cert_chain_pems[0].bytes().decode()
        self.client_key_pem = client.private_key_pem.bytes().decode()
        # Java reads PKCS #8 keys only.
        key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._write(
                "server.pem", (key + server.cert_chain_pems[0].bytes()).decode()
            ),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self._write("ca.pem", self.ca_pem),
            "listener.name.mtls.ssl.client.auth": "required",
        }

    def _logins(self) -> dict[str, str]:
        modules = {
            "PLAIN": f'plain.PlainLoginModule required user_{self.user}="{self.password}"',
            **dict.fromkeys(SCRAM, "scram.ScramLoginModule required"),
            "OAUTHBEARER": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="node"',
        }
        return {"sasl.enabled.mechanisms": ",".join(modules)} | {
            f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": (
                f"org.apache.kafka.common.security.{module};"
            )
            for listener in ("sasl", "sasltls", "brief")
            for mechanism, module in modules.items()
        }

    def _is_ready(self) -> bool:
        if not all(map(is_listening, self._ports.values())):
            return False
        with ThreadPoolExecutor(1) as thread:  # This one may be running an event loop.
            return thread.submit(asyncio.run, self._serves_groups()).result()

    async def _serves_groups(self) -> bool:
        """The first search for a coordinator makes the offsets topic, which then has to load."""
        try:
            connection = await create_conn(LOOPBACK, self._ports["plain"])
            try:
                found = await connection.send(FindCoordinatorRequest("nobody", 0))
                commits = await connection.send(OffsetFetchRequest("nobody", None))
            finally:
                await connection.close()
        except KafkaError:
            return False
        return found.error_code == commits.error_code == 0


def _listeners(values: dict[str, str], separator: str = "://") -> str:
    return ",".join(f"{name.upper()}{separator}{value}" for name, value in values.items())
