"""A ScaledJob's Jobs and their pods."""

from dataclasses import dataclass
from typing import Literal

PodPhase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
FIT_PODS_MAX = 1000  # in one Job, since each change of a pod looks at all the others


@dataclass(frozen=True, slots=True)
class JobRecord:
    namespace: str
    name: str
    uid: str
    scaled_job: str  # the owner's UID
    template: str = ""  # the hash of the template it was made from
    version: str = ""
    ended: Literal["Complete", "Failed"] | None = None
    ended_at: float = 0.0  # on the cluster's clock, so good for ordering only
    failure: str = ""  # why it has failed, or is doomed and waits only for its pods to go
    suspended: bool = False
    active_pods: int = 0
    ended_pods: int = 0  # succeeded, failed or terminating, by the Job's status
    deleting: bool = False
    parallelism: int = 1
    succeeded_pods: int = 0
    started_at: float = 0.0  # on the cluster's clock; `activeDeadlineSeconds` counts from here
    deadline_for: tuple[str, ...] = ()  # the workers whose claims have set its deadline
    dispatched_by: str = ""  # the name of the ScaledJob, if it made the Job for one message
    holds_payload: bool = False  # it has our finalizer


@dataclass(frozen=True, slots=True)
class PodRecord:
    namespace: str
    name: str
    uid: str
    job: str  # the owner's name
    phase: PodPhase
    job_uid: str = ""
    version: str = ""
    node: str = ""
    conditions: tuple[str, ...] = ()  # the types that are true
    restarts: int = 0  # of the first container
    crashed: bool = False  # the first container has failed and waits for its restart
    stuck: str = ""  # why the kubelet can't start a Pending pod, such as ImagePullBackOff
    disrupted: bool = False  # evicted or preempted: not the worker's fault
    deleting: bool = False
    as_of: float = 0.0  # for one that was reported through a broker; those have no `version`
