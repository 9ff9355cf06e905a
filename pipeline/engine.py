"""The engine: an event goes in, commands and decisions come out."""

from collections.abc import Sequence

from pipeline.decisions import Mode
from pipeline.events import Event
from pipeline.events.process import Tick
from pipeline.node_stage import NodeStage, NodeTurn
from pipeline.stage import OUTLIVES, Output, Stage, Turn
from pipeline.store.reduce import reduce
from pipeline.store.store import Store
from pipeline.store.touch import Touch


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

    @property
    def next_wake(self) -> float | None:
        """When to send a `Tick`, if no other event comes first."""
        jobs, nodes = self.store.timers.earliest, self.store.scale_down.wake_at
        if nodes is None or self.store.unlisted or not self._node_stages:
            return jobs
        return nodes if jobs is None else min(jobs, nodes)

    def step(self, event: Event) -> Output:
        store = self.store
        store.now = max(store.now, event.time)
        touched = reduce(store, event)
        output = Output()
        if store.unlisted:
            return output  # half a picture would double Jobs
        for time, uid in store.timers.pop_due(store.now):
            state = store.scaled_jobs.get(uid)
            if state and state.wake_at == time:
                state.wake_at = None
                touched.setdefault(uid, Touch())
        for uid, touch in touched.items():
            self._take_turn(uid, touch, output)
        if type(event) is Tick:  # so that no Job's command ever waits for a slice of a round
            self._take_node_turn(output)
        return output

    def _take_node_turn(self, output: Output) -> None:
        turn = NodeTurn(self.store, self._mode, output)
        for stage in self._node_stages:
            stage(turn)

    def _take_turn(self, uid: str, touch: Touch, output: Output) -> None:
        state = self.store.scaled_jobs.get(uid)
        if state is None:
            return
        record, stages = state.record, self._stages
        if record is None:
            record, stages = state.dispatch.stand_in if state.dispatch else None, self._outliving
            if record is None:
                return
        turn = Turn(self.store, state, record, touch, self._mode, output)
        for stage in stages:
            stage(turn)
        if turn.wake is not None and (state.wake_at is None or turn.wake < state.wake_at):
            state.wake_at = turn.wake
            self.store.timers.add(turn.wake, uid)
