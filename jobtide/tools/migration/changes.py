"""Where one ScaledJob will behave differently than under KEDA. What holds for all is in `advice`."""

from collections.abc import Iterator

from jobtide.connectors.queues import declaration
from jobtide.pipeline.specs.examining import Examined
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.reading import running_share
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec


def changes(examined: Examined) -> Iterator[Fault]:
    spec = examined.spec
    yield from _limits(spec)
    if (spec.rollout_strategy or spec.rollout.strategy) != "gradual":
        yield Fault(
            ("spec", "rolloutStrategy" if spec.rollout_strategy else "rollout"),
            "immediate deletes working Jobs when jobTargetRef changes, and no longer on other edits;"
            " gradual lets them finish",
        )
    for index, settings in examined.settings.items():
        for path, message in declaration(settings).changes_from_keda():
            yield Fault(("spec", "triggers", index, "metadata", *path), message)


def _limits(spec: ScaledJobSpec) -> Iterator[Fault]:
    least, most, scaling = spec.min_replica_count, spec.max_replica_count, spec.scaling_strategy
    path = ("spec", "maxReplicaCount")
    if least and "max_replica_count" not in spec.model_fields_set:
        yield Fault(path, f"{most} now includes the warm Jobs; raise it to {least + most} for KEDA's total")
    elif least > most:
        yield Fault(path, f"there are never more than {most} Jobs; KEDA ran up to {2 * most}")
    share = running_share(scaling.custom_scaling_running_job_percentage)
    is_custom = scaling.strategy == "custom"
    if is_custom and share is not None and (share < 1 or scaling.custom_scaling_queue_length_deduction < 0):
        yield Fault(
            path, f"there are never more than {most} Jobs; under KEDA this custom formula could pass it"
        )
