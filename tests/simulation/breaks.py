"""Bugs put in on purpose, to show that the simulation finds them."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from unittest.mock import patch

from jobtide.pipeline.commands import TakeMessages
from jobtide.pipeline.store.job import Life
from jobtide.pipeline.store.scaled_job import Sent


@dataclass(frozen=True)
class Break:
    promise: str
    seed: int  # one that finds it early; `python -m tests.simulation --break NAME --minutes 1` finds others
    target: str
    spoil: Callable  # from the target to what takes its place
    kinds: tuple[str, ...] = ()  # the faults that bring it out, where few seeds would

    def applied(self):
        return patch(self.target, self.spoil(resolve_name(self.target)))


def _always(value):
    return lambda sound: lambda *arguments: value


def _ending_is_ended(observed_life):
    return lambda job: Life.COMPLETE if observed_life(job) is Life.ENDING else observed_life(job)


def _rolling_out(withdraw):
    return lambda turn, search: resolve_name("jobtide.strategies.jobs.act.delete._roll_out")(turn)


def _peeking(create):
    def spoilt(turn, plan, count):
        turn.send(TakeMessages(turn.command_id(), turn.record.uid, turn.namespace, 1), Sent("measure"))
        create(turn, plan, count)

    return spoilt


def _all_cordons_are_ours(drain):
    return lambda *fields, cordoned: drain(*fields, cordoned=True)


def _only_while_faulty(blame):
    def spoilt(turn, health, *words):
        blame(turn, health, *words)
        if not turn.state.faulty:
            health.fault = None

    return spoilt


def _unless(reason):
    def spoil(why_turn_back):
        def spoilt(*arguments):
            problem = why_turn_back(*arguments)
            return None if problem and problem.reason == reason else problem

        return spoilt

    return spoil


JOBS, NODES = "jobtide.strategies.jobs", "jobtide.strategies.nodes"
BREAKS = {
    "a-restart-forgets-room": Break(
        "P1", 0, f"{JOBS}.count.ledger._open_room", _always(None), ("crash", "fail_over") * 2
    ),
    "room-is-never-written-off": Break(
        "P2", 8, f"{JOBS}.count.ledger._write_off_unused", _always(None), ("broker_refuses_login",) * 2
    ),
    "an-edit-ends-working-jobs": Break("P3", 1, f"{JOBS}.act.delete._withdraw", _rolling_out),
    "ending-jobs-are-not-counted": Break(
        "P4", 1, "jobtide.pipeline.store.job.JobState.observed_life", _ending_is_ended
    ),
    "a-create-peeks-at-its-message": Break("P5", 0, f"{JOBS}.act.create.start_jobs", _peeking),
    "marks-are-ignored": Break("P6", 0, f"{NODES}.blockers.Blockers._why_protected", _always(None)),
    "late-pods-are-overlooked": Break("P7", 49, f"{NODES}.drain.room_is_as_planned", _always(True)),
    "refusals-come-after-evictions": Break("P6", 6, f"{NODES}.drain._Step._is_rehearsed", _always(True)),
    "tolerant-pods-are-evicted": Break("P6", 1, f"{NODES}.blockers.tolerates", _always(False)),
    "volumes-are-overlooked": Break("P8", 1, f"{NODES}.candidates.Leftovers.first_on", _always("")),
    "released-nodes-are-left-behind": Break(
        "P8", 3, f"{NODES}.bookings._is_ours", lambda sound: lambda situation, drain: not drain.is_over
    ),
    "bookings-end-early": Break("P7", 0, f"{NODES}.bookings.BOOKING_S", lambda seconds: seconds / 60),
    "any-cordon-is-ours": Break("P8", 2, f"{NODES}.cordons.Drain", _all_cordons_are_ours),
    "a-needed-node-stays-shut": Break("P8", 26, f"{NODES}.drain._Step._why_turn_back", _unless("NeededSoon")),
    "faulty-jobs-go-unreported": Break("P9", 0, f"{JOBS}.report.health._blame_faulty", _always(None)),
    "each-retry-turns-it-green": Break(
        "P9", 0, f"{JOBS}.report.health._blame", _only_while_faulty, ("crashes",) * 2
    ),
    "it-never-turns-green": Break("P9", 0, f"{JOBS}.report.health._is_mended", _always(False)),
}
