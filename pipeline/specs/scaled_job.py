"""The ScaledJob resource."""

from typing import Annotated, Any, Literal

from pydantic import Field, GetPydanticSchema, WithJsonSchema

from jobtide.pipeline.records.problem import Condition
from jobtide.pipeline.records.scaled_job import Combination, Strategy
from jobtide.pipeline.specs.base import Duration, Spec
from jobtide.pipeline.specs.dispatch import PAYLOAD_PATH, Dispatch, DispatchStatus
from jobtide.pipeline.specs.fields import CONDITIONS
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Text, Trigger

TRIGGERS_MAX = 32

_AnyObject = Annotated[
    dict[str, Any], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]
_Conditions = Annotated[tuple[Condition, ...], GetPydanticSchema(lambda *_: CONDITIONS.copy())]
RolloutStrategy = Literal["gradual", "immediate", "default"]


class Rollout(Spec):
    strategy: RolloutStrategy = Field(
        "gradual",
        description="When the template changes: gradual lets working Jobs finish; immediate (which KEDA"
        " also calls default) deletes them.",
    )
    propagation_policy: Literal["background", "foreground"] = Field(
        "background", description="How an immediate rollout deletes a Job."
    )


class ScalingStrategy(Spec):
    strategy: Strategy = Field("exact", description="exact, or one of KEDA's four formulas.")
    multiple_scalers_calculation: Combination = Field(
        "max", description="How the demands of several triggers combine."
    )
    custom_scaling_queue_length_deduction: int = Field(
        0, ge=-INT32_MAX, le=INT32_MAX, description="For custom: Jobs to take off the demand."
    )
    custom_scaling_running_job_percentage: Text = Field(
        "", description="For custom: the fraction of unfinished Jobs to take off the demand."
    )
    pending_pod_conditions: list[str] = Field(
        default_factory=list,
        description="For accurate and eager: a Job is pending until a pod has all these conditions.",
    )


class ScaledJobSpec(Spec):
    # The API server is the judge of a JobSpec; its refusal becomes a condition.
    job_target_ref: _AnyObject = Field(description="The spec of each Job (a batch/v1 JobSpec).")
    triggers: list[Trigger] = Field(min_length=1, max_length=TRIGGERS_MAX, description="The queues.")
    min_replica_count: int = Field(0, ge=0, le=INT32_MAX, description="The fewest unfinished Jobs.")
    min_replica_mode: Literal["floor", "buffer"] = Field(
        "floor", description="floor: at least minReplicaCount Jobs. buffer: that many on top of the work."
    )
    max_replica_count: int = Field(100, ge=1, le=INT32_MAX, description="The most unfinished Jobs.")
    parallelism_mode: Literal["fixed", "fit"] = Field(
        "fixed",
        description="fixed: the template as written. fit: each pod takes the trigger's value in messages,"
        " and a Job's parallelism and completions are cut to the work that waits.",
    )
    work_deadline: Annotated[Duration, Field(gt=0)] | None = Field(
        None,
        description="How long a Job may work from its claim, which claimedWhen or a job.claimed event names.",
    )
    claim_timeout: Duration = Field(
        "5m",
        gt=0,
        validate_default=True,
        description="How long a running Job may leave messages waiting before another is made for them.",
    )
    claimed_when: str = Field(
        "", description="A pod condition, such as Ready, that turns true once the worker has its work."
    )
    target_wait: Duration | None = Field(
        None, description="Keep as many Jobs warm as it takes for 95% of messages to be taken within this."
    )
    dispatch: Dispatch | None = Field(
        None,
        description=f"jobtide takes the messages itself: one Job each, with the payload at {PAYLOAD_PATH}.",
    )
    successful_jobs_history_limit: int = Field(100, ge=0, le=INT32_MAX, description="Completed Jobs kept.")
    failed_jobs_history_limit: int = Field(100, ge=0, le=INT32_MAX, description="Failed Jobs kept.")
    env_source_container_name: str = Field(
        "", description="The container whose environment serves FromEnv keys; by default the first."
    )
    polling_interval: int = Field(
        30,
        ge=1,
        le=INT32_MAX,
        description="Seconds between polls of KEDA's formulas, and between cron's repeats.",
    )
    rollout: Rollout = Field(default_factory=Rollout, description="What an edit does to existing Jobs.")
    rollout_strategy: RolloutStrategy | None = Field(
        None, description="The old form of rollout.strategy, which it overrides."
    )
    scaling_strategy: ScalingStrategy = Field(
        default_factory=ScalingStrategy, description="How many Jobs the waiting messages get."
    )


class StatusLedger(Spec):
    sequence: int = Field(0, ge=0, le=2**53, description="The highest Job number whose create has ended.")
    unclaimed: str = Field("", description="Numbers of the Jobs that have no work yet, such as 3-5,9.")
    boot_seconds: float | None = Field(None, ge=0, description="From a pod's start to its first take.")
    template: str = Field("", description="The hash of the template that bootSeconds belongs to.")


class WarmStatus(Spec):
    size: int = Field(
        0, ge=0, le=2**53, description="Jobs that are kept without work: the next three, summed."
    )
    expected: float = Field(0, description="Messages that the recent rate brings while a Job starts.")
    margin: float = Field(0, description="For the times when more come.")
    leaving: int = Field(0, description="For workers that will give up before a message comes.")
    per_second: float = Field(0, description="The recent rate.")
    start_seconds: float = Field(0, ge=0, le=1e9, description="From a Job's creation until it can take work.")
    wait_seconds: float | None = Field(None, description="The median wait of recent messages.")
    wait_seconds_p95: float | None = Field(None, description="The same, for 95% of them.")
    idle_seconds: int = Field(0, description="Pod time without work, since this jobtide started.")
    reason: str | None = Field(None, description="Why the target isn't met, or can't be seen to be.")
    message: str | None = None


class ScaledJobStatus(Spec):
    observed_generation: int = 0
    waiting: int | None = Field(None, description="Messages that wait; absent while that is unknown.")
    pending: int = Field(0, description="Unfinished Jobs whose pod has not started.")
    running: int = Field(0, description="The other unfinished Jobs.")
    unclaimed: int = Field(0, description="Unfinished Jobs that have not taken their work.")
    counting: Literal["Exact", "Estimated"] | None = Field(
        None, description="Exact where every arrival or every claim is heard, Estimated by probing."
    )
    failing_job: str | None = Field(None, description="A Job to look at, while Jobs are why Ready is false.")
    warm: WarmStatus | None = Field(None, description="The pool that targetWait keeps.")
    dispatch: DispatchStatus | None = Field(None, description="What has become of the messages.")
    conditions: _Conditions = Field((), description="Ready, Active and Paused.")
    ledger: StatusLedger = Field(default_factory=StatusLedger, description="What a restart resumes from.")


class StatusTrigger(Spec):
    type: str = Field("", description="The trigger's type.")
    queue: str = Field("", description="Its queue, topic or window.")
    ready: int | None = Field(None, description="Messages that wait; absent while that is unknown.")
    unacked: int | None = Field(None, description="Messages that consumers hold, where the broker says.")
    consumers: int | None = Field(None, description="Subscribed consumers, if there are any.")
    lagging_partitions: int | None = Field(None, description="Partitions that hold work.")
    jobs_wanted: int | None = Field(None, description="What a trigger asks for that counts no messages.")
    reason: str = Field("", description="Why it can't be read, or works worse than was asked for.")
    message: str = Field("", description="The same as a sentence.")


class StatusDecision(Spec):
    id: str = Field("", description="As on the decision topics and in the log.")
    type: str = Field("", description="Such as jobs.create.")
    time: str = Field("", description="When it was made.")
    reason: str = Field("", description="Why, as a code.")
    message: str = Field("", description="Why, as a sentence.")
    jobs: int = Field(0, description="How many Jobs it names.")
    inputs: _AnyObject = Field({}, description="The numbers behind it.")


# With the parts that are there for people. No controller ever reads those back.
class ExplainedStatus(ScaledJobStatus):
    podless: int = Field(0, description="Pending Jobs that have no pod.")
    unscheduled: int = Field(0, description="Pending Jobs whose pod has no node.")
    starting: int = Field(0, description="Pending Jobs whose pod is on a node.")
    ending: int = Field(0, description="Of those under running, the Jobs that are about to finish or go.")
    failing: int = Field(0, description="Of those under pending, the Jobs that crash or can't start.")
    complete: int = Field(0, description="Completed Jobs that still exist.")
    failed: int = Field(0, description="Failed Jobs that still exist.")
    activity: str = Field("", description="Creating, or a code for why no Job is being created.")
    explanation: str = Field("", description="The activity as a sentence.")
    triggers: list[StatusTrigger] = Field([], description="The latest reading of each trigger.")
    decisions: list[StatusDecision] = Field([], description="The last decision of each type, newest first.")
