"""Where one ScaledJob will behave differently than under KEDA. What holds for all is in `advice`."""

from collections.abc import Iterator

from jobtide.pipeline.specs.examining import Examined
from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.pipeline.specs.kafka import KafkaSettings
from jobtide.pipeline.specs.rabbitmq import RabbitSettings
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
        path = ("spec", "triggers", index, "metadata")
        if isinstance(settings, KafkaSettings):
            yield from _kafka(settings, path)
        elif isinstance(settings, RabbitSettings) and settings.use_regex:
            yield Fault(
                (*path, "useRegex"), "every page of matching queues counts; KEDA fails past the first"
            )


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


def _kafka(settings: KafkaSettings, path: Path) -> Iterator[Fault]:
    if "isolation_level" not in settings.model_fields_set:
        yield Fault(
            path,
            "lag leaves out transaction markers and expired, aborted and uncommitted records; add"
            " isolationLevel: read_uncommitted if the workers read the last two",
        )
    if settings.scale_to_zero_on_invalid_offset:
        message = "a new record on a partition without a commit starts a Job; under KEDA it never did"
        yield Fault((*path, "scaleToZeroOnInvalidOffset"), message)
    elif settings.offset_reset_policy == "latest":
        yield Fault(
            (*path, "offsetResetPolicy"),
            "under latest, a partition without a commit counts its records for 5 minutes; KEDA counts 1 for"
            " ever, even if it is empty",
        )
    if settings.exclude_persistent_lag:
        message = "a record stops counting after 5 minutes without a commit; under KEDA, after one poll"
        yield Fault((*path, "excludePersistentLag"), message)
