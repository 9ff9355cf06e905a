"""A real RabbitMQ node, with TLS and the management API."""

import base64
import os
import secrets
import subprocess
from pathlib import Path
from typing import Any
from urllib.request import Request

import orjson
import trustme

from tests.servers.install import install
from tests.servers.ports import LOOPBACK, is_listening
from tests.servers.server import Server, fetch

PACKAGES = ("rabbitmq-server=4.2.5",)
PLUGINS = "[rabbitmq_management,rabbitmq_auth_mechanism_ssl]."
# No busy-waiting and no pinning to cores: the machine is shared with the code under test.
ERLANG_FLAGS = "+sbwt none +sbwtdcpu none +sbwtdio none +stbt u +P 65536"


class RabbitMQ(Server):
    user = "jobtide"
    # The client certificate's common name, and the user that SASL EXTERNAL logs in as.
    certificate_user = "jobtide-client"
    password: str
    port: int
    url: str
    tls_port: int
    tls_url: str
    management_url: str
    ca_pem: str
    client_cert_pem: str
    client_key_pem: str

    def manage(self, method: str, path: str, body: object = None) -> Any:
        """Call the management API, as in `manage("GET", "/api/queues/%2F")`. The `/api/` is optional."""
        credentials = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        reply = fetch(
            Request(
                f"{self.management_url}/api/{path.removeprefix('/').removeprefix('api/')}",
                method=method,
                data=None if body is None else orjson.dumps(body),
                headers={"Authorization": f"Basic {credentials}", "Content-Type": "application/json"},
            )
        )
        return orjson.loads(reply) if reply else None

    def set_memory_alarm(self, on: bool) -> None:
        """By a limit that any node is over, or RabbitMQ's default."""
        self.control("set_vm_memory_high_watermark", "0" if on else "0.6")

    def control(self, *arguments: str) -> None:
        command = [self._bin / "rabbitmqctl", *arguments]
        env = {**self._env, "HOME": str(self.folder), "LANG": "C.UTF-8"}
        subprocess.run(command, env=env, check=True, capture_output=True, timeout=60)

    def _start(self) -> None:
        prefix = install("rabbitmq", *PACKAGES)
        self.password = secrets.token_hex(8)
        self.port, self.tls_port, management_port = self._port(), self._port(), self._port()
        self.url = f"amqp://{self.user}:{self.password}@{LOOPBACK}:{self.port}/"
        self.tls_url = f"amqps://{self.user}:{self.password}@{LOOPBACK}:{self.tls_port}/"
        self.management_url = f"http://{LOOPBACK}:{management_port}"
        self._bin = prefix / "lib/rabbitmq/sbin"
        self._env = {
            **self._start_epmd(prefix),
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(self._port()),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_CONFIG_FILE": str(self._write_config(management_port)),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self._write("enabled_plugins", PLUGINS)),
            "RABBITMQ_SERVER_ERL_ARGS": ERLANG_FLAGS,
        }
        self._node = self._launch(self._bin / "rabbitmq-server", env=self._env)
        self._node.wait_until(self._is_ready)
        self.manage("PUT", f"users/{self.certificate_user}", {"password_hash": "", "tags": ""})
        everything = {"configure": ".*", "write": ".*", "read": ".*"}
        self.manage("PUT", f"permissions/%2F/{self.certificate_user}", everything)

    def _start_epmd(self, prefix: Path) -> dict[str, str]:
        """Run Erlang's port mapper ourselves. Left to Erlang, it is a daemon that nothing stops."""
        port = self._port()
        env = {"ERL_EPMD_ADDRESS": LOOPBACK, "ERL_EPMD_PORT": str(port), "ERL_FLAGS": "-start_epmd false"}
        self._launch(prefix / "bin/epmd", env=env).wait_until(lambda: is_listening(port))
        return env

    def _write_config(self, management_port: int) -> Path:
        settings = {
            "default_user": self.user,
            "default_pass": self.password,
            "listeners.tcp.1": f"{LOOPBACK}:{self.port}",
            "listeners.ssl.1": f"{LOOPBACK}:{self.tls_port}",
            "management.tcp.ip": LOOPBACK,
            "management.tcp.port": management_port,
            "distribution.listener.interface": LOOPBACK,
            "collect_statistics_interval": 1000,
            "auth_mechanisms.1": "PLAIN",
            "auth_mechanisms.2": "AMQPLAIN",
            "auth_mechanisms.3": "EXTERNAL",
            "ssl_cert_login_from": "common_name",
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "false",
            **self._issue_certificates(),
        }
        return self._write("rabbitmq.conf", "".join(f"{key} = {value}\n" for key, value in settings.items()))

    def _issue_certificates(self) -> dict[str, Path]:
        authority = trustme.CA()
        server = authority.issue_cert(LOOPBACK, "localhost")
        client = authority.issue_cert(self.certificate_user, common_name=self.certificate_user)
        self.ca_pem = _text(authority.cert_pem)
        self.client_cert_pem = _text(client.cert_chain_pems[0])
        self.client_key_pem = _text(client.private_key_pem)
        return {
            "ssl_options.cacertfile": self._write("ca.pem", self.ca_pem),
            "ssl_options.certfile": self._write("server.pem", _text(server.cert_chain_pems[0])),
            "ssl_options.keyfile": self._write("server.key", _text(server.private_key_pem)),
        }

    def _is_ready(self) -> bool:
        return is_listening(self.port) and is_listening(self.tls_port) and bool(self.manage("GET", "whoami"))


def _text(pem: trustme.Blob) -> str:
    return pem.bytes().decode()
