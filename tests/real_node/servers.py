"""A real node, and a control plane and a broker that its pods can reach. isolate.sh adds their addresses."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from glob import glob
from pathlib import Path

from tests.real_node import install
from tests.real_node.images import PAUSE, Images
from tests.servers.kubernetes import CONTROLLERS, Cluster
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.records import PodRecord
from tests.servers.server import Server

NODE_ADDRESS = "10.96.0.3"
SOCKET = "/run/containerd/containerd.sock"
REGISTRY_PORT = "5000"  # as in MISSING_IMAGE

CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{programs}/usr/lib/cni", conf_dir = "{folder}/cni"}}
"""
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": "10.244.0.0/16"},
        }
    ],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "enableServer": False,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "maxPods": 250,
}


class PodsCluster(Cluster):
    """It listens on the `kubernetes` Service's own address, so that no kube-proxy is needed."""

    host = "10.96.0.1"
    _controllers = (*CONTROLLERS, "deployment", "serviceaccount", "root-ca-cert-publisher")
    _disabled_admission = "TaintNodesByCondition"

    def _api_port(self) -> int:
        return 443


class PodsRabbitMQ(RabbitMQ):
    """Its `url` holds for pods too."""

    address = "10.96.0.2:5672"

    def _start(self) -> None:
        super()._start()
        self.url = f"amqp://{self.user}:{self.password}@{self.address}/"

    def _write_config(self, management_port: int) -> Path:
        path = super()._write_config(management_port)
        path.write_text(f"{path.read_text()}listeners.tcp.2 = {self.address}\n")
        return path


class Node(Server):
    """containerd and a kubelet. With no cgroups there are no limits, and there is no DNS."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def logs(self, namespace: str) -> list[str]:
        """What the containers of that namespace have printed."""
        lines = []
        for file in sorted(glob(f"/var/log/pods/{namespace}_*/*/*.log")):  # noqa: PTH207
            with suppress(FileNotFoundError):  # The kubelet may remove it, or its folder, at any time.
                lines += Path(file).read_text().split("\n")[:-1]
        # Each line begins with a time, a stream and a tag.
        return [line.split(" ", 3)[-1] for line in lines]

    def _start(self) -> None:
        programs = install.programs()
        self._env = {"PATH": f"{programs}/usr/bin:{programs}/usr/sbin:{os.environ['PATH']}"}
        # buildah starts itself again with no environment, so LD_LIBRARY_PATH wouldn't do.
        self._run("ldconfig", "-X", "-C", "/run/ld.so.cache", *programs.glob("**/lib/*-linux-gnu"))
        self._run("mount", "--bind", "/run/ld.so.cache", "/etc/ld.so.cache")
        (self.folder / "cni").mkdir()
        self._write("cni/pods.conflist", json.dumps(NETWORK))
        config = CONTAINERD.format(pause=PAUSE, programs=programs, folder=self.folder)
        containerd = self._launch(
            programs / "usr/bin/containerd", "--config", self._write("containerd.toml", config), env=self._env
        )
        containerd.wait_until(Path(SOCKET).exists)
        self.images = Images(self.folder, self._run)
        self.images.load_busybox()

        # A registry that has no image.
        (empty := self.folder / "registry").mkdir()
        self._launch(sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", empty, REGISTRY_PORT)
        self._node = self._launch(
            install.kubelet(),
            f"--config={self._write('kubelet.json', json.dumps(KUBELET))}",
            f"--kubeconfig={self._cluster.kubeconfig}",
            f"--node-ip={NODE_ADDRESS}",
            env=self._env,
        )
        self._node.wait_until(self._is_ready, timeout=60)

    def _is_ready(self) -> bool:
        ready = '--output=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}'
        return self._cluster.kubectl("get", "nodes", ready) == "True"

    def _run(self, *command: str | Path) -> str:
        env = self._env | {"HOME": str(self.folder), "TMPDIR": str(self.folder)}
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
        if result.returncode != 0:
            raise RuntimeError(
                f"{' '.join(map(str, command))}:\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
            )
        return result.stdout.strip()


class Workers:
    """What the tests' workers in one namespace have done, as the stand-in kubelet would tell it."""

    def __init__(self, node: Node, namespace: str) -> None:
        self._node, self._namespace = node, namespace
        self._seen: dict[str, PodRecord] = {}  # A log goes with its pod.

    @property
    def records(self) -> list[PodRecord]:
        for line in self._node.logs(self._namespace):
            if line.startswith("{"):
                fields = json.loads(line)
                self._seen[fields["pod"]] = PodRecord(
                    **fields | {"body": fields["body"] and fields["body"].encode()}
                )
        return list(self._seen.values())
