"""The kinds of object that jobtide uses, and their paths."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from jobtide.pipeline.specs.groups import GROUP, KEDA_GROUP, VERSION

Object = dict[str, Any]

SCALED_JOB_LABEL = f"{GROUP}/scaledjob"
TEMPLATE_ANNOTATION = f"{GROUP}/template"
TAKEOVER_ANNOTATION = f"{GROUP}/takeover"
KEDA_LABEL = "scaledjob.keda.sh/name"
KEDA_GENERATION_ANNOTATION = "scaledjob.keda.sh/generation"
DEADLINE_ANNOTATION = f"{GROUP}/deadline-for"
PAYLOAD_FINALIZER = f"{GROUP}/payload"
PAYLOAD_ANNOTATION = f"{GROUP}/payload-secret"
MESSAGE_ANNOTATION = f"{GROUP}/message"  # JSON: an `Assignment` on a Job, a `ParkedMessage` on a Secret
DISPATCHER_ANNOTATION = f"{GROUP}/dispatched-by"  # the ScaledJob's UID, which outlasts an owner reference
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
OWN_PROTECTION_ANNOTATION = f"{GROUP}/protection"  # which of those two jobtide put on a pod


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    older: tuple[str, ...] = ()  # versions to fall back on

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str = "", name: str = "") -> str:
        """Without a namespace, the path for all of them, or for a kind that has none."""
        path = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        if namespace:
            path += f"/namespaces/{quote(namespace, safe='')}"
        return f"{path}/{self.plural}/{quote(name, safe='')}" if name else f"{path}/{self.plural}"


SCALED_JOBS = Resource(GROUP, VERSION, "ScaledJob", "scaledjobs")
KEDA_SCALED_JOBS = Resource(KEDA_GROUP, "v1alpha1", "ScaledJob", "scaledjobs")
POLICIES = Resource(GROUP, VERSION, "ScaleDownPolicy", "scaledownpolicies")
NODES = Resource("", "v1", "Node", "nodes")
JOBS = Resource("batch", "v1", "Job", "jobs")
PODS = Resource("", "v1", "Pod", "pods")
EVENTS = Resource("", "v1", "Event", "events")
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
SECRETS = Resource("", "v1", "Secret", "secrets")
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts")
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
TRIGGER_AUTHENTICATIONS = Resource("keda.sh", "v1alpha1", "TriggerAuthentication", "triggerauthentications")
CLUSTER_TRIGGER_AUTHENTICATIONS = Resource(
    "keda.sh", "v1alpha1", "ClusterTriggerAuthentication", "clustertriggerauthentications"
)
