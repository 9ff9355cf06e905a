"""Facts from the Kubernetes watches. No order holds between the three kinds."""

from dataclasses import dataclass
from typing import Literal

from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord

Kind = Literal["scaledjobs", "jobs", "pods"]


@dataclass(frozen=True, slots=True)
class Listed:
    """Every object of this kind that existed at the start has now been reported."""

    time: float
    kind: Kind


@dataclass(frozen=True, slots=True)
class PodWatchChanged:
    time: float
    broken: bool  # pods may be starting unseen


@dataclass(frozen=True, slots=True)
class ScaledJobChanged:
    time: float
    record: ScaledJobRecord


@dataclass(frozen=True, slots=True)
class ScaledJobDeleted:
    time: float
    uid: str
    moved: bool = False  # to another installation, which sees to its Jobs


@dataclass(frozen=True, slots=True)
class JobChanged:
    time: float
    record: JobRecord


@dataclass(frozen=True, slots=True)
class JobDeleted:
    """The Job is gone, or is no longer its ScaledJob's."""

    time: float
    record: JobRecord


@dataclass(frozen=True, slots=True)
class PodChanged:
    time: float
    record: PodRecord


@dataclass(frozen=True, slots=True)
class PodDeleted:
    time: float
    record: PodRecord
