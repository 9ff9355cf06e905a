"""A stand-in for KEDA: a CRD that behaves like its ScaledJob's, and the Jobs that it would make."""

from functools import cache

from tests.connectors.kubernetes.crds import install
from tests.e2e.scaled_jobs import ScaledJobs

LABEL = "scaledjob.keda.sh/name"
PAUSED = {"autoscaling.keda.sh/paused": "true"}
HANDED_OVER = PAUSED | {"jobtide.dev/takeover": "true"}

_CONDITION = {
    "type": "object",
    "required": ["type", "status"],
    "properties": {key: {"type": "string"} for key in ("type", "status", "reason", "message")},
}
_SCHEMA = {
    "type": "object",
    "properties": {
        "spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        # Like KEDA's, it drops every other field.
        "status": {"type": "object", "properties": {"conditions": {"type": "array", "items": _CONDITION}}},
    },
}
_VERSION = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "scaledjobs.keda.sh"},
    "spec": {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledJob", "plural": "scaledjobs"},
        "versions": [_VERSION | {"schema": {"openAPIV3Schema": _SCHEMA}}],
    },
}


@cache
def install_keda_crd(cluster):
    install(cluster, [_CRD])


class KedaScaledJobs(ScaledJobs):
    GROUP, LABEL = "keda.sh", LABEL

    async def annotate(self, name, annotations):
        await self.patch(name, metadata={"annotations": annotations})

    async def create_jobs(self, name, count, *, owned=True):
        """As a poll of KEDA's does."""
        owner = await self._api.get(f"{self.path}/{name}")
        spec = owner["spec"]["jobTargetRef"]
        spec["template"]["metadata"] = {"labels": {LABEL: name}}
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        metadata = {
            "generateName": f"{name}-",
            "labels": {LABEL: name},
            "annotations": {"scaledjob.keda.sh/generation": str(owner["metadata"]["generation"])},
            "ownerReferences": [reference | {"name": name, "uid": owner["metadata"]["uid"]}] * owned,
        }
        for _ in range(count):
            await self._api.post(self.jobs_path, {"metadata": metadata, "spec": spec})
