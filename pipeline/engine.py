"""The engine: an event goes in, commands and decisions come out."""

from collections.abc import Sequence

from pipeline.decisions import Mode
from pipeline.events import Event
from pipeline.stage import OUTLIVES, Output, Stage, Turn
from pipeline.store.reduce import reduce
from pipeline.store.store import Store
from pipeline.store.touch import Touch


class Engine:
    """The same store and the same events always give the same output."""

    def __init__(self, stages: Sequence[Stage], store: Store | None = None, mode: Mode = "live") -> None:
        self.store = store or Store()
        self._stages = tuple(stages)
        self._outliving = tuple(stage for stage in stages if hasattr(stage, OUTLIVES))
        self._mode: Mode = mode

    @property
    def next_wake(self) -> float | None:
        """When to send a `Tick`, if no other event comes first."""
        return self.store.timers.earliest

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
        return output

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
