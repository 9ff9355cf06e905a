"""Carrying out a ScaledJob's commands in memory, for a dry run and for the simulator."""

from abc import ABC, abstractmethod
from dataclasses import replace

from jobtide.connectors.kubernetes.outcomes import DONE, Outcome
from jobtide.pipeline.commands import Command, CreateJob, DeleteJob, DispatchMessage, SetDeadline, Target
from jobtide.pipeline.records.workload import JobRecord


class PretendJobs(ABC):
    """What each command does to the Jobs. A subclass keeps them, and tells the engine as a watch would."""

    def execute(self, command: Command) -> Outcome:
        match command:
            case CreateJob(name=name) | DispatchMessage(job=Target(name=name)) if not self.find(
                command.scaled_job, name
            ):
                pods = command.pods if isinstance(command, CreateJob) else 0
                return self.create(
                    JobRecord(command.namespace, name, "", command.scaled_job, parallelism=pods or 1)
                )
            case DeleteJob() if known := self.find(command.scaled_job, command.job.name):
                if known.uid == command.job.uid:
                    return self.delete(known, command)
            case SetDeadline() if known := self.find(command.scaled_job, command.name):
                self.change(replace(known, deadline_for=command.claimants))
        return DONE

    @abstractmethod
    def find(self, scaled_job: str, name: str) -> JobRecord | None: ...

    @abstractmethod
    def create(self, job: JobRecord) -> Outcome:
        """It lacks its UID and template."""

    @abstractmethod
    def change(self, job: JobRecord) -> None: ...

    @abstractmethod
    def delete(self, job: JobRecord, command: DeleteJob) -> Outcome: ...
