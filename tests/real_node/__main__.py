"""Installs what the suite needs, then runs it inside namespaces of its own, with no route out."""

import os
import subprocess
import sys
from pathlib import Path

from tests.deploy.helm import helm_program
from tests.real_node import install
from tests.servers import kubernetes, rabbitmq
from tests.servers.install import NotInstalled
from tests.servers.install import install as install_from_conda

HERE = Path(__file__).parent
# Waits for its user IDs: only a program that starts after that is root in the new user namespace.
ENTER = 'echo; read -r _; exec unshare --mount --net --pid --uts --ipc --fork --kill-child --mount-proc "$@"'


def install_all() -> None:
    install_from_conda("kubernetes", *kubernetes.PACKAGES)
    install_from_conda("rabbitmq", *rabbitmq.PACKAGES)
    for step in (helm_program, install.kubelet, install.programs, install.base_root, install.wheels):
        step()


def run_isolated(*command: str | Path) -> int:
    isolated = ["unshare", "--user", "sh", "-c", ENTER, "sh", HERE / "isolate.sh", *command]
    with subprocess.Popen(isolated, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as inside:
        if inside.stdout.readline():
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{inside.pid}/{ids}").write_text("0 0 65536")
            inside.stdin.write(b"\n")
        while output := inside.stdout.read(4096):
            os.write(sys.stdout.fileno(), output)
    return inside.returncode


if os.geteuid() != 0:
    sys.exit("Real pods need root, to map the user IDs that they run as.")
try:
    install_all()
except NotInstalled as error:
    sys.exit(str(error))
sys.exit(
    run_isolated(
        sys.executable,
        "-m",
        "pytest",
        "-o",
        f"testpaths={HERE}",
        "-p",
        "tests.real_node.options",
        *sys.argv[1:],
    )
)
