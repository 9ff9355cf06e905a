"""Specs that run, but seldom do what their author wants."""

from collections.abc import Iterator

from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.reading import running_share
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec


def cautions(spec: ScaledJobSpec) -> Iterator[Fault]:
    template, scaling = spec.job_target_ref, spec.scaling_strategy
    if spec.min_replica_count and template.get("activeDeadlineSeconds"):
        yield Fault(
            ("spec", "jobTargetRef", "activeDeadlineSeconds"),
            "runs while a warm Job (minReplicaCount) waits, so one that gets its message late is killed at"
            " work; use workDeadline, which runs from the claim",
        )
    parallelism, completions = template.get("parallelism"), template.get("completions")
    if spec.parallelism_mode == "fixed" and isinstance(parallelism, int) and parallelism > 1:
        pods = min(parallelism, completions) if isinstance(completions, int) else parallelism
        yield Fault(
            ("spec", "jobTargetRef", "parallelism"),
            f"each Job starts {pods} at once however little work waits, so up to"
            f" {pods * spec.max_replica_count} pods can run; parallelismMode: fit cuts a Job to its work",
        )
    if spec.min_replica_count > spec.max_replica_count:
        message = f"above maxReplicaCount, so it counts as {spec.max_replica_count}; lower it"
        yield Fault(("spec", "minReplicaCount"), message)
    if scaling.strategy == "custom" and running_share(scaling.custom_scaling_running_job_percentage) is None:
        yield Fault(
            ("spec", "scalingStrategy", "customScalingRunningJobPercentage"),
            'without a number here custom acts as default; give a fraction, such as "0.5"',
        )
