"""A ScaledJob's Jobs and their pods."""

from typing import Literal

from jobtide.pipeline.records import immutable

PodPhase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
FIT_PODS_MAX = 1000  # in one Job, since each change of a pod looks at all the others


@immutable
class Assignment:
    """What a dispatched Job says of its message."""

    key: str = ""  # none while a warm Job waits for one
    published_at: float = 0.0
    attempt: int = 1
    reruns: int = 0  # earlier Jobs that used up no attempt
    follows: str = ""  # the UID of the Job that had this message, or the one before it in its line
    order: str = ""
    line: str = ""
    place: int = 0
    warm: bool = False  # the Job was there before the message
    void_if: str = ""  # its pod had ended by then, so this end of the Job says nothing of the message


@immutable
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
    managed_elsewhere: bool = False  # by `managedBy`, so it has no pods in this cluster
    message: Assignment | None = None  # where a dispatched Job has none, its name ends in the key
    payload: str = ""  # the name of its Secret


@immutable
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
    restarts: int = 0  # of its worker
    crashed: bool = False  # a container that it can't do without has failed, and isn't running again
    stuck: str = ""  # the kubelet's word for why it gets no further, such as ImagePullBackOff
    disrupted: bool = False  # evicted or preempted: not the worker's fault
    deleting: bool = False
    as_of: float = 0.0  # for one that was reported through a broker; those have no `version`
    has_run: bool = False  # any of its containers
    init_ran: bool = False  # an init container, which may have left a message in the pod
    others_run: bool = False  # beside the one that has crashed, a container that may be the worker
    detail: str = ""  # why it has no node, is stuck, or has crashed or failed, in words
    exit_code: int | None = None  # of the container that has crashed
    exit_reason: str = ""  # such as OOMKilled

    @property
    def has_started(self) -> bool:
        return self.has_run or self.phase != "Pending"
