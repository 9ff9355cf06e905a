"""The statuses that a real kubelet and Job controller reported, as kept in tests/fixtures/pods/.

A file's first line has the Job's spec, and each other line is a `Step`. `scripts/check-real-pods
--record-statuses` writes them again from tests/real_node/behaviours.py.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import orjson

FOLDER = Path(__file__).parents[1] / "fixtures/pods"


@dataclass(frozen=True)
class Step:
    at_s: float  # since the Job was created
    pod: int | None  # which of the Job's pods, from 0. None is the Job itself.
    status: dict[str, Any]
    deleting: bool = False
    gone: bool = False


@dataclass(frozen=True)
class Recording:
    name: str
    created: str
    spec: dict[str, Any]
    steps: list[Step]

    @staticmethod
    def names() -> list[str]:
        return sorted(path.stem for path in FOLDER.glob("*.jsonl"))

    @classmethod
    def load(cls, name: str) -> Self:
        head, *steps = map(orjson.loads, (FOLDER / f"{name}.jsonl").read_bytes().splitlines())
        return cls(name, **head, steps=[Step(**each) for each in steps])

    def save(self) -> None:
        steps = (
            {key: each for key, each in asdict(step).items() if each is not False} for step in self.steps
        )
        lines = [{"created": self.created, "spec": self.spec}, *steps]
        (FOLDER / f"{self.name}.jsonl").write_bytes(b"".join(orjson.dumps(each) + b"\n" for each in lines))

    def manifest(self, step: Step) -> dict[str, Any]:
        """The whole pod or Job at that step, as a watch would give it. Its ScaledJob is test/work."""
        labels = {"jobtide.dev/scaledjob": "work"}
        metadata = {"namespace": "test", "creationTimestamp": self.created, "resourceVersion": "1"}
        if step.pod is None:
            metadata |= {"name": self.name, "uid": "job", "labels": labels}
            metadata["ownerReferences"] = _owned_by("jobtide.dev/v1alpha1", "ScaledJob", "work", "work")
            return {"metadata": metadata, "spec": self.spec, "status": step.status}
        metadata |= {
            "name": f"{self.name}-{step.pod}",
            "uid": f"pod-{step.pod}",
            "labels": labels | {"batch.kubernetes.io/job-name": self.name},
            "ownerReferences": _owned_by("batch/v1", "Job", self.name, "job"),
        }
        if step.deleting:
            metadata["deletionTimestamp"] = self.created
        node = {"nodeName": "real-node"} if "conditions" in step.status else {}
        return {"metadata": metadata, "spec": self.spec["template"]["spec"] | node, "status": step.status}


def _owned_by(api_version: str, kind: str, name: str, uid: str) -> list[dict[str, Any]]:
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}]
