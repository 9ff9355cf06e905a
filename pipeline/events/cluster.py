"""Facts from the Kubernetes watches. No order holds between the three kinds."""

from typing import Literal

from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord

Kind = Literal["scaledjobs", "jobs", "pods"]


@immutable
class Listed:
    """Every object of this kind that existed at the start has now been reported."""

    time: float
    kind: Kind


@immutable
class PodWatchChanged:
    time: float
    broken: bool  # pods may be starting unseen


@immutable
class ScaledJobChanged:
    time: float
    record: ScaledJobRecord


@immutable
class ScaledJobDeleted:
    time: float
    uid: str
    moved: bool = False  # to another installation, which sees to its Jobs


@immutable
class JobChanged:
    time: float
    record: JobRecord


@immutable
class JobDeleted:
    """The Job is gone, or is no longer its ScaledJob's."""

    time: float
    record: JobRecord


@immutable
class PodChanged:
    time: float
    record: PodRecord


@immutable
class PodDeleted:
    time: float
    record: PodRecord
