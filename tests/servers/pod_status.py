"""The statuses that a real kubelet reports for a pod, as merge patches."""

from datetime import UTC, datetime

from tests.servers.api import Object


class PodStatus:
    """Remembers what it last said, because a condition's time moves only when its value does."""

    def __init__(self, pod: Object) -> None:
        self._containers = pod["spec"]["containers"]
        self._conditions = {each["type"]: each for each in pod["status"].get("conditions", ())}
        self._accepted_at = _now()
        self._started_at: str | None = None

    def waiting(self, reason: str, message: str = "") -> Object:
        return self._status("Pending", {"waiting": {"reason": reason, "message": message}}, ready=False)

    def running(self, *, ready: bool) -> Object:
        self._started_at = self._started_at or _now()
        return self._status("Running", {"running": {"startedAt": self._started_at}}, ready=ready)

    def terminated(self, exit_code: int) -> Object:
        phase, reason = ("Failed", "Error") if exit_code else ("Succeeded", "Completed")
        state = {
            "exitCode": exit_code,
            "reason": reason if self._started_at else "ContainerStatusUnknown",
            "startedAt": self._started_at,
            "finishedAt": _now(),
        }
        return self._status(phase, {"terminated": state}, ready=False)

    def _status(self, phase: str, state: Object, *, ready: bool) -> Object:
        not_ready = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
        self._set_condition("PodReadyToStartContainers", phase == "Running")
        self._set_condition("Initialized", True)
        self._set_condition("ContainersReady", ready, not_ready)
        self._set_condition("Ready", ready, not_ready)
        containers = [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": ready,
                "started": phase == "Running",
                "restartCount": 0,
                "state": state,
            }
            for container in self._containers
        ]
        status = {
            "phase": phase,
            "startTime": self._accepted_at,
            "conditions": list(self._conditions.values()),
            "containerStatuses": containers,
        }
        return {"status": status}

    def _set_condition(self, kind: str, holds: bool, reason_if_not: str = "") -> None:
        before = self._conditions.get(kind, {})
        self._conditions[kind] = {
            "type": kind,
            "status": str(holds),
            "reason": "" if holds else reason_if_not,
            "lastTransitionTime": before["lastTransitionTime"]
            if before.get("status") == str(holds)
            else _now(),
        }


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
