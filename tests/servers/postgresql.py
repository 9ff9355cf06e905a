"""A real PostgreSQL, with TLS."""

import os
import secrets
import shutil
import subprocess

import trustme

from tests.servers.install import HOME, install
from tests.servers.ports import LOOPBACK
from tests.servers.server import Server

PACKAGES = ("postgresql=18.6",)
NOBODY = 65534


class PostgreSQL(Server):
    user = database = "postgres"

    @property
    def url(self) -> str:
        return f"postgresql://{self.user}:{self.password}@{LOOPBACK}:{self.port}/{self.database}"

    def _start(self) -> None:
        is_root = os.getuid() == 0  # It refuses to run as root, and no other user can see into root's home.
        self._bin = install("postgresql", *PACKAGES, home="/var/cache/jobtide" if is_root else HOME) / "bin"
        self.password, self.port, authority = secrets.token_hex(8), self._port(), trustme.CA()
        self.ca_pem = authority.cert_pem.bytes().decode()
        pem = self._write(
            "tls.pem", authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.bytes().decode()
        )
        pem.chmod(0o600)
        password, data, user = self._write("password", self.password), self.folder / "data", []
        if is_root:
            user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            for path in (self.folder, pem):
                shutil.chown(path, NOBODY)
        create = [
            *user,
            self._bin / "initdb",
            "-N",
            "-U",
            self.user,
            "-A",
            "scram-sha-256",
            "--pwfile",
            password,
            data,
        ]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, cwd=self.folder)
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
        }
        settings |= {
            "ssl": "on",
            "ssl_cert_file": pem,
            "ssl_key_file": pem,
        }
        self._node = self._launch(
            *user, self._bin / "postgres", "-D", data, *(f"--{k}={v}" for k, v in settings.items())
        )
        self._cleanup.callback(self._node.stop, grace=2)  # Killed, it would leave shared memory behind.
        self._node.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        return not subprocess.run(
            [self._bin / "pg_isready", "-q", "-h", LOOPBACK, "-p", str(self.port), "-U", self.user]
        ).returncode
