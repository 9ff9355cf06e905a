"""The engine: an event goes in, commands and decisions come out.

An event gives its ScaledJob a short turn, of the stages that wake on its cause: those that count it, and may
create a Job for it. A whole turn follows within a second, for all the events since, and sees to the rest.
"""

from collections.abc import Callable, Sequence

from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import NodeStage, NodeTurn, Output, Stage, StagePicker, Turn, short_turns
from jobtide.pipeline.store.reduce import REDUCERS
from jobtide.pipeline.store.scaled_job import TOUCHED, Cause, ScaledJobState, Touch
from jobtide.pipeline.store.store import Store

_WHOLE_TURN_S = 1.0


class Engine:
    """The same store and the same events always give the same output."""

    def __init__(
        self,
        pick_stages: StagePicker,
        store: Store | None = None,
        mode: Mode = "live",
        node_stages: Sequence[NodeStage] = (),
    ) -> None:
        self.store = store or Store()
        # With it, an exception in a ScaledJob's turn stops that ScaledJob alone. Without, `step` raises.
        self.on_fault: Callable[[ScaledJobRecord, Exception], None] | None = None
        self._pick_stages = pick_stages
        self._node_stages = tuple(node_stages)
        self._mode: Mode = mode
        self._picked: dict[str, tuple[Sequence[Stage], dict[Cause, Sequence[Stage]]]] = {}

    @property
    def next_wake(self) -> float | None:
        """When to send a `Tick`, if no other event comes first."""
        store = self.store
        jobs, nodes = store.timers[0][0] if store.timers else None, store.scale_down.wake_at
        if nodes is None or store.unlisted or not self._node_stages:
            return jobs
        return nodes if jobs is None else min(jobs, nodes)

    def step(self, event: Event) -> Output:
        store, kind, now = self.store, type(event), event.time
        if now > store.now:
            store.now = now
        touched = REDUCERS[kind](store, event)
        output = Output([], [])
        if store.unlisted:
            return output  # half a picture would double Jobs
        if store.timers and store.timers[0][0] <= store.now:
            for uid in store.pop_due():
                touched[uid] = ("any", *touched[uid][1:]) if uid in touched else TOUCHED
        for uid in touched:
            self._take_turn(uid, touched[uid], output)
        if kind is Tick and store.scale_down.wake_at is not None:  # no Job's command waits for a round
            turn = NodeTurn(store, self._mode, output)
            for stage in self._node_stages:
                stage(turn)
        return output

    def _take_turn(self, uid: str, touch: Touch, output: Output) -> None:
        store = self.store
        state = store.scaled_jobs.get(uid)
        if state is None or (record := state.record) is None:
            self._picked.pop(uid, None)
            if state is None or state.dispatch is None or (record := state.dispatch.stand_in) is None:
                return
        turn = Turn(store, state, record, touch, self._mode, output)
        try:
            if state.edited or (picked := self._picked.get(uid)) is None:
                picked = (stages := self._pick_stages(state)), short_turns(stages)
                if state.record:
                    self._picked[uid] = picked
            stages, by_cause = picked
            if touch[0] in by_cause and not state.edited:
                stages, turn.is_short = by_cause[touch[0]], True
            for stage in stages:
                stage(turn)
        except Exception as error:
            if self.on_fault is None or state.fault:
                raise
            self.on_fault(record, error)
            self._stop(uid, state, error)
            return
        state.edited = False
        wake = turn.wake
        if turn.is_short and (wake is None or wake > store.now + _WHOLE_TURN_S):
            wake = store.now + _WHOLE_TURN_S
        if wake is not None and (state.wake_at is None or wake < state.wake_at):
            store.wake(uid, wake)

    def _stop(self, uid: str, state: ScaledJobState, error: Exception) -> None:
        """Its counts may be half updated, so only a new process, which counts anew, decides on it again.

        What the turn has sent still goes out, as the store and the decisions already tell of it.
        """
        # The exception's own words might hold anything, and a status is for tenants to read.
        words = f"jobtide failed with {type(error).__name__} on this ScaledJob, and leaves its Jobs alone"
        state.fault = Problem("InternalError", f"{words} until jobtide is restarted; its log has the cause")
        state.edited = True
        if uid in self.store.scaled_jobs:
            self.store.wake(uid, self.store.now)
