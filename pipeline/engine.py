"""The engine: an event goes in, commands and decisions come out."""

from collections.abc import Sequence

from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.stage import NodeStage, NodeTurn, Output, Stage, StagePicker, Turn
from jobtide.pipeline.store.reduce import REDUCERS
from jobtide.pipeline.store.scaled_job import Touch, Touched
from jobtide.pipeline.store.store import Store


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
        self._pick_stages = pick_stages
        self._node_stages = tuple(node_stages)
        self._mode: Mode = mode
        self._picked: dict[str, Sequence[Stage]] = {}

    @property
    def next_wake(self) -> float | None:
        """When to send a `Tick`, if no other event comes first."""
        timers, nodes = self.store.timers, self.store.scale_down.wake_at
        jobs = timers[0][0] if timers else None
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
        if store.timers and store.timers[0][0] <= store.now:
            self._wake(touched)
        for uid in touched:
            self._take_turn(uid, touched[uid], output)
        if kind is Tick:  # so that no Job's command ever waits for a slice of a round
            turn = NodeTurn(store, self._mode, output)
            for stage in self._node_stages:
                stage(turn)
        return output

    def _wake(self, touched: Touched) -> None:
        for uid in self.store.pop_due():
            touched.setdefault(uid, ([], None))

    def _take_turn(self, uid: str, touch: Touch, output: Output) -> None:
        store = self.store
        state = store.scaled_jobs.get(uid)
        if state is None or (record := state.record) is None:
            self._picked.pop(uid, None)
            if state is None or state.dispatch is None or (record := state.dispatch.stand_in) is None:
                return
            stages = self._pick_stages(state)
        elif state.edited or uid not in self._picked:
            stages = self._picked[uid] = self._pick_stages(state)
        else:
            stages = self._picked[uid]
        turn = Turn(store, state, record, touch, self._mode, output)
        for stage in stages:
            stage(turn)
        state.edited = False
        wake = turn.wake
        if wake is not None and (state.wake_at is None or wake < state.wake_at):
            store.wake(uid, wake)
