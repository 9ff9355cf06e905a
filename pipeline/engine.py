"""The engine: an event goes in, commands and decisions come out."""

from collections.abc import Sequence

from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.node_stage import NodeStage, NodeTurn
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import OUTLIVES, Output, Stage, Turn
from jobtide.pipeline.store.reduce import REDUCERS
from jobtide.pipeline.store.store import Store
from jobtide.pipeline.store.touch import Touch, Touched


class Engine:
    """The same store and the same events always give the same output."""

    def __init__(
        self,
        stages: Sequence[Stage],
        store: Store | None = None,
        mode: Mode = "live",
        node_stages: Sequence[NodeStage] = (),
    ) -> None:
        self.store = store or Store()
        self._stages = tuple(stages)
        self._outliving = tuple(stage for stage in stages if hasattr(stage, OUTLIVES))
        self._node_stages = tuple(node_stages)
        self._mode: Mode = mode
        # For each ScaledJob, the stages that don't rest, and the record for which that holds.
        self._awake: dict[str, tuple[ScaledJobRecord, tuple[Stage, ...]]] = {}

    @property
    def next_wake(self) -> float | None:
        """When to send a `Tick`, if no other event comes first."""
        jobs, nodes = self.store.timers.earliest, self.store.scale_down.wake_at
        if nodes is None or self.store.unlisted or not self._node_stages:
            return jobs
        return nodes if jobs is None else min(jobs, nodes)

    def step(self, event: Event) -> Output:
        store, kind = self.store, type(event)
        if event.time > store.now:
            store.now = event.time
        touched = REDUCERS[kind](store, event)
        output = Output([], [])
        if store.unlisted:
            return output  # half a picture would double Jobs
        timers = store.timers.heap
        if timers and timers[0][0] <= store.now:
            self._wake(touched)
        for uid in touched:
            self._take_turn(uid, touched[uid], output)
        if kind is Tick:  # so that no Job's command ever waits for a slice of a round
            self._take_node_turn(output)
        return output

    def _wake(self, touched: Touched) -> None:
        for time, uid in self.store.timers.pop_due(self.store.now):
            state = self.store.scaled_jobs.get(uid)
            if state and state.wake_at == time:
                state.wake_at = None
                touched.setdefault(uid, ([], None))

    def _take_node_turn(self, output: Output) -> None:
        turn = NodeTurn(self.store, self._mode, output)
        for stage in self._node_stages:
            stage(turn)

    def _take_turn(self, uid: str, touch: Touch, output: Output) -> None:
        store = self.store
        state = store.scaled_jobs.get(uid)
        if state is None or (record := state.record) is None:
            self._awake.pop(uid, None)
            if state is None or state.dispatch is None or (record := state.dispatch.stand_in) is None:
                return
            stages = self._outliving
        else:
            awake = self._awake.get(uid)
            stages = awake[1] if awake and awake[0] is record else self._stages
        turn = Turn(store, state, record, touch, self._mode, output)
        for stage in stages:
            stage(turn)
        if turn.resting and state.record:
            self._awake[uid] = record, tuple(stage for stage in stages if stage not in turn.resting)
        wake = turn.wake
        if wake is not None and (state.wake_at is None or wake < state.wake_at):
            store.wake(uid, wake)
