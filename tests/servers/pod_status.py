"""A real kubelet's recorded statuses, with one pod's names and times put in, as merge patches."""

from datetime import UTC, datetime
from functools import cache

from tests.servers.api import Object
from tests.servers.recordings import Recording, Step

_LISTS = {"initContainerStatuses": "initContainers", "containerStatuses": "containers"}
# Not recorded: a virtual kubelet says this, and nothing more, when its provider refuses a pod.
PROVIDER_FAILED = {"status": {"phase": "Pending", "reason": "ProviderFailed", "message": "no capacity"}}


@cache
def steps(recording: str) -> list[Step]:
    """What the kubelet said of its first pod, until that was deleted."""
    pod = (each for each in Recording.load(recording).steps if each.pod == 0 and not each.deleting)
    return [each for each in pod if "containerStatuses" in each.status]


def first(recording: str, state: str, *, of: str = "containerStatuses", restarts: int = 0) -> Step:
    """Where the container is first in that state."""
    containers = ((each, each.status[of][0]) for each in steps(recording))
    return next(step for step, it in containers if state in it["state"] and it["restartCount"] == restarts)


@cache
def last(recording: str) -> Step:
    return [each for each in Recording.load(recording).steps if each.pod == 0][-1]


class PodStatus:
    """Remembers what it has said, because a time moves only when what it belongs to does."""

    def __init__(self, pod: Object) -> None:
        self._spec = pod["spec"]
        self._conditions = {each["type"]: each for each in pod["status"].get("conditions", ())}
        self._times: dict[object, str] = {}
        self._restarts: dict[str, int] = {}

    def patch(self, step: Step, *, unready: bool = False) -> Object:
        """`unready` is for a readiness probe that doesn't pass."""
        for condition in step.status["conditions"]:
            if unready and condition["type"] in ("Ready", "ContainersReady"):
                condition = condition | {"status": "False", "reason": "ContainersNotReady"}
            before = self._conditions.get(condition["type"], {})
            since = before["lastTransitionTime"] if before.get("status") == condition["status"] else _now()
            self._conditions[condition["type"]] = condition | {"lastTransitionTime": since}
        containers = {
            statuses: [self._container(step.status[statuses][0], each, unready) for each in self._spec[specs]]
            for statuses, specs in _LISTS.items()
            if statuses in step.status and specs in self._spec
        }
        common = {"startTime": self._time("accepted"), "conditions": list(self._conditions.values())}
        return {"status": {"phase": step.status["phase"], **common, **containers}}

    def _container(self, recorded: Object, spec: Object, unready: bool) -> Object:
        name = spec["name"]
        restarts = self._restarts[name] = max(recorded["restartCount"], self._restarts.get(name, 0))
        own = {"name": name, "image": spec["image"], "imageID": "", "restartCount": restarts}
        own["ready"] = recorded["ready"] and not unready
        # While a container waits, its last state is of the same attempt.
        attempts = {"state": restarts, "lastState": restarts - ("waiting" not in recorded["state"])}
        for field, attempt in attempts.items():
            for kind, state in recorded.get(field, {}).items():
                times = {key: self._time((name, attempt, key)) for key in state if key.endswith("At")}
                own[field] = {kind: state | times}
        return recorded | own

    def _time(self, of: object) -> str:
        return self._times.setdefault(of, _now())


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
