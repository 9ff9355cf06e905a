"""Real Redis servers: one alone with TLS, a primary and a replica behind a sentinel, and a cluster."""

import secrets
from contextlib import suppress

import redis
import trustme

from tests.servers.install import install
from tests.servers.ports import LOOPBACK
from tests.servers.process import Process
from tests.servers.server import Server

PACKAGES = ("redis-server=8.8.0",)


class _Nodes(Server):
    password: str
    ports: list[int]  # of those that hold data
    nodes: dict[int, Process]

    def ask(self, port: int, *words):
        """The raw reply to a command, which blocks."""
        connection = redis.Connection(LOOPBACK, port, password=self.password, protocol=2, socket_timeout=5)
        try:
            connection.send_command(*words)
            return connection.read_response()
        finally:
            connection.disconnect()

    def _start(self) -> None:
        self.program = install("redis", *PACKAGES) / "bin/redis-server"
        self.password, self.nodes = secrets.token_hex(8), {}
        self._start_nodes()
        self._node = self.nodes[self.ports[0]]
        self._node.wait_until(self._is_ready)

    def _start_node(self, *lines: str, flags=()) -> int:
        port = self._port()
        common = (f"port {port}", f"bind {LOOPBACK}", f"requirepass {self.password}")
        data = (
            'save ""',
            f"dbfilename {port}.rdb",
            f"masterauth {self.password}",
            "repl-diskless-sync-delay 0",
        )
        config = self._write(f"{port}.conf", "\n".join((*common, *(() if flags else data), *lines, "")))
        self.nodes[port] = self._launch(self.program, config, *flags)
        self.nodes[port].wait_until(lambda: self._says(port, b"redis_version", "INFO", "server"))
        return port

    def _says(self, port: int, text: bytes, *words) -> bool:
        with suppress(redis.RedisError):
            return text in repr(self.ask(port, *words)).encode()
        return False

    def _is_ready(self) -> bool:
        return all(self._says(port, b"PONG", "PING") for port in self.ports)


class Redis(_Nodes):
    def _start_nodes(self) -> None:
        authority, self.tls_port = trustme.CA(), self._port()
        self.ca_pem = authority.cert_pem.bytes().decode()
        pem = self._write(
            "tls.pem", authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.bytes().decode()
        )
        tls = (
            f"tls-port {self.tls_port}",
            f"tls-cert-file {pem}",
            f"tls-key-file {pem}",
            "tls-auth-clients no",
        )
        self.ports = [self._start_node(*tls)]


class RedisSentinel(_Nodes):
    master = "main"

    def _start_nodes(self) -> None:
        primary = self._start_node()
        self.ports = [primary, replica := self._start_node(f"replicaof {LOOPBACK} {primary}")]
        self.nodes[replica].wait_until(lambda: self._says(replica, b"master_link_status:up", "INFO"))
        self.sentinel_port = self._start_node(
            f"sentinel monitor {self.master} {LOOPBACK} {primary} 1",
            f"sentinel auth-pass {self.master} {self.password}",
            f"sentinel down-after-milliseconds {self.master} 2000",
            flags=["--sentinel"],
        )

    @property
    def primary_port(self) -> int:
        return int(self.ask(self.sentinel_port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.master)[1])


class RedisCluster(_Nodes):
    """Two primaries, and a replica of the first."""

    def _start_nodes(self) -> None:
        buses = [self._port() for _ in range(3)]
        self.ports = first, second, replica = [
            self._start_node("cluster-enabled yes", f"cluster-port {bus}", f"cluster-config-file {bus}.nodes")
            for bus in buses
        ]
        self.ask(first, "CLUSTER", "ADDSLOTSRANGE", 0, 8191)
        self.ask(second, "CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
        for port in self.ports:
            for other, bus in zip(self.ports, buses, strict=True):
                if other > port:
                    self.ask(port, "CLUSTER", "MEET", LOOPBACK, other, bus)
        self.nodes[replica].wait_until(
            lambda: self._says(replica, b"OK", "CLUSTER", "REPLICATE", self.id_of(first))
        )

    def id_of(self, port: int) -> bytes:
        return self.ask(port, "CLUSTER", "MYID")

    def _is_ready(self) -> bool:
        is_copied = self._says(self.ports[2], b"master_link_status:up", "INFO")
        return is_copied and all(
            self._says(port, b"cluster_state:ok", "CLUSTER", "INFO") for port in self.ports
        )
