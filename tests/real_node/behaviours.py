"""The Jobs whose statuses are recorded in tests/fixtures/pods/."""

from dataclasses import dataclass

from tests.real_node.images import BUSYBOX
from tests.servers.worker import ABSENT, MISSING_IMAGE


@dataclass(frozen=True)
class Behaviour:
    spec: dict
    # A Job that doesn't end is watched for this long.
    watch_s: float | None = None
    # Its pod is deleted once its status has this word in it.
    delete_at: str | None = None


def container(name, script, **fields):
    return {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script], **fields}


def job(*containers, init=(), restart="Never", retries=0, **pod):
    pod |= {"restartPolicy": restart, "containers": containers, "terminationGracePeriodSeconds": 2}
    return {"backoffLimit": retries, "template": {"spec": pod | ({"initContainers": init} if init else {})}}


WORKS = container("worker", "sleep 5")
WORKS_LONG = container("worker", "sleep 600")
CRASHES = container("worker", "sleep 3; exit 1")
CRASHES_AT_ONCE = container("worker", "exit 1")
NO_IMAGE = WORKS | {"image": MISSING_IMAGE}
NO_COMMAND = WORKS | {"command": ["no-such-command"]}
INIT = container("fetch", "sleep 5")
INIT_CRASHES = container("fetch", "sleep 3; exit 1")
SIDECAR = container("sidecar", "sleep 600")
SIDECAR_CRASHES = container("sidecar", "sleep 3; exit 1")
NATIVE = {"restartPolicy": "Always"}
SECRET_ENV = {"env": [{"name": "URL", "valueFrom": {"secretKeyRef": {"name": ABSENT, "key": "url"}}}]}
SECRET_MOUNT = {"volumeMounts": [{"name": "secret", "mountPath": "/secret"}]}
SECRET_VOLUME = {"name": "secret", "secret": {"secretName": ABSENT}}
LOOPS = {"restart": "OnFailure", "retries": 6}

BEHAVIOURS = {
    "success": Behaviour(job(WORKS)),
    "failure": Behaviour(job(CRASHES)),
    "init-then-success": Behaviour(job(WORKS, init=[INIT])),
    "init-then-wrong-image": Behaviour(job(NO_IMAGE, init=[INIT]), 60),
    "init-crash-loop": Behaviour(job(WORKS, init=[INIT_CRASHES], **LOOPS), 60),
    "init-failure": Behaviour(job(WORKS, init=[INIT_CRASHES])),
    "wrong-image": Behaviour(job(NO_IMAGE), 60),
    "missing-secret-env": Behaviour(job(WORKS | SECRET_ENV), 60),
    "missing-secret-volume": Behaviour(job(WORKS | SECRET_MOUNT, volumes=[SECRET_VOLUME]), 60),
    "crash-loop": Behaviour(job(CRASHES, restart="OnFailure", retries=3)),
    "crash-loop-at-once": Behaviour(job(CRASHES_AT_ONCE, **LOOPS), 60),
    "failures-with-retries": Behaviour(job(CRASHES, retries=2)),
    "dead-worker-then-sidecar": Behaviour(job(CRASHES, SIDECAR), 60),
    "sidecar-then-dead-worker": Behaviour(job(SIDECAR, CRASHES), 60),
    "finished-worker-beside-sidecar": Behaviour(job(WORKS, SIDECAR), 60),
    "crashing-sidecar": Behaviour(job(WORKS_LONG, SIDECAR_CRASHES, **LOOPS), 60),
    "dead-sidecar": Behaviour(job(WORKS_LONG, SIDECAR_CRASHES), 60),
    "native-sidecar": Behaviour(job(WORKS, init=[SIDECAR | NATIVE])),
    "native-sidecar-crashing": Behaviour(job(WORKS_LONG, init=[SIDECAR_CRASHES | NATIVE]), 60),
    "no-such-command": Behaviour(job(NO_COMMAND)),
    "no-such-command-loop": Behaviour(job(NO_COMMAND, **LOOPS), 60),
    "deleted-while-running": Behaviour(job(WORKS_LONG), delete_at="Running"),
    "deleted-while-waiting": Behaviour(job(NO_IMAGE), delete_at="ErrImagePull"),
}
