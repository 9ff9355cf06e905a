"""A real Kubernetes control plane, with no nodes."""

import secrets
import ssl
import subprocess
from pathlib import Path
from urllib.request import Request

import trustme
import yaml

from tests.servers.install import install
from tests.servers.ports import LOOPBACK, is_listening
from tests.servers.process import Process
from tests.servers.server import Server, fetch

PACKAGES = ("kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16")
# Without the node lifecycle controller, made-up nodes stay Ready.
CONTROLLERS = (
    "job",
    "garbagecollector",
    "disruption",
    "replicaset",
    "namespace",
    "resourcequota",
    "ttl-after-finished",
)
# Trades memory for fewer garbage collections.
GO_ENV = {"GOGC": "300"}


class Cluster(Server):
    url: str
    port: int
    token: str
    ca_file: Path
    kubeconfig: Path
    host = LOOPBACK
    _controllers = CONTROLLERS
    # Both rely on controllers that don't run here.
    _disabled_admission = "TaintNodesByCondition,ServiceAccount"

    def __init__(self, *, frugal: bool = True) -> None:
        """A frugal one takes a fifth less CPU time, but its latencies are not those of a real cluster."""
        self._go_env = GO_ENV | {"GOMAXPROCS": "1"} if frugal else GO_ENV
        self._etcd_flags = ("--unsafe-no-fsync",) if frugal else ()

    def kubectl(self, *args: str | Path, stdin: str | None = None) -> str:
        result = subprocess.run(
            [self._bin / "kubectl", *args],
            env={"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)},
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=120,
        )
        if result.returncode != 0:
            raise RuntimeError(f"kubectl {' '.join(map(str, args))}: {result.stderr.strip()}")
        return result.stdout

    def _start(self) -> None:
        self._bin = install("kubernetes", *PACKAGES) / "bin"
        self.port = self._api_port()
        self.url = f"https://{self.host}:{self.port}"
        self.token = secrets.token_hex(16)
        authority = trustme.CA()
        self.ca_file = self._write("ca.pem", authority.cert_pem.bytes().decode())
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        self.kubeconfig = self._write_kubeconfig()

        self.etcd_url = self._start_etcd()
        self._node = self._launch_apiserver(self.etcd_url, authority)
        self._node.wait_until(self._is_ready)
        scheduler = self._launch_control_loop("kube-scheduler")
        controllers = self._launch_control_loop(
            "kube-controller-manager",
            f"--controllers={','.join(self._controllers)}",
            "--concurrent-job-syncs=20",
            f"--root-ca-file={self.ca_file}",
        )
        scheduler.wait_until(lambda: "Starting Kubernetes Scheduler" in scheduler.log.read_text())
        controllers.wait_until(lambda: 'Caches are synced" controller="job"' in controllers.log.read_text())

    def _api_port(self) -> int:
        return self._port()

    def _write_kubeconfig(self) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        return self._write("kubeconfig", yaml.safe_dump(config))

    def _start_etcd(self) -> str:
        port = self._port()
        client_url, peer_url = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{self._port()}"
        etcd = self._launch(
            self._bin / "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            *self._etcd_flags,
            env=self._go_env,
        )
        etcd.wait_until(lambda: is_listening(port))
        return client_url

    def _launch_apiserver(self, etcd_url: str, authority: trustme.CA) -> Process:
        certificate = authority.issue_cert(self.host, "localhost")
        cert_file = self._write("apiserver.pem", certificate.cert_chain_pems[0].bytes().decode())
        key_file = self._write("apiserver.key", certificate.private_key_pem.bytes().decode())
        tokens = self._write("tokens.csv", f'{self.token},admin,1,"system:masters"\n')
        return self._launch(
            self._bin / "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={cert_file}",
            f"--tls-private-key-file={key_file}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key_file}",
            f"--service-account-signing-key-file={key_file}",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--disable-admission-plugins={self._disabled_admission}",
            env=self._go_env,
        )

    def _launch_control_loop(self, program: str, *flags: str) -> Process:
        return self._launch(
            self._bin / program,
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            *flags,
            env=self._go_env,
        )

    def _is_ready(self) -> bool:
        request = Request(f"{self.url}/readyz", headers={"Authorization": f"Bearer {self.token}"})
        return fetch(request, self._tls) == b"ok"
