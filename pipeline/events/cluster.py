"""Facts from the Kubernetes watches. No order holds between the three kinds."""

from typing import Literal

from jobtide.pipeline.events import Event
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord

Kind = Literal["scaledjobs", "jobs", "pods"]


@immutable
class Listed(Event):
    """Every object of this kind that existed at the start has now been reported."""

    kind: Kind


@immutable
class PodWatchChanged(Event):
    broken: bool  # pods may be starting unseen


@immutable
class ScaledJobChanged(Event):
    record: ScaledJobRecord


@immutable
class ScaledJobDeleted(Event):
    uid: str
    moved: bool = False  # to another installation, which sees to its Jobs


@immutable
class JobChanged(Event):
    record: JobRecord


@immutable
class JobDeleted(Event):
    """The Job is gone, or is no longer its ScaledJob's."""

    record: JobRecord


@immutable
class PodChanged(Event):
    record: PodRecord


@immutable
class PodDeleted(Event):
    record: PodRecord
