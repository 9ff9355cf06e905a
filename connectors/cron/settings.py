"""The `cron` trigger: a window of time in which a number of Jobs is kept unfinished."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, model_validator

from jobtide.connectors.queues import Cause, Context, Measurement, Queue, TriggerType
from jobtide.connectors.rates import Pace
from jobtide.pipeline.events import Clock
from jobtide.pipeline.events.queues import Level
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be an IANA time zone, such as UTC or Europe/Paris") from None
    return name


def _schedule(expression: str, after: datetime) -> CronSim:
    minute, hour, day, month, weekday = expression.replace("?", "*").split()
    # To KEDA a day field with a step is a restriction like any other. To cronsim it is a star.
    day, weekday = day.replace("*/", "1-31/"), weekday.replace("*/", "0-6/")
    return CronSim(f"{minute} {hour} {day} {month} {weekday}", after)


def _next_time(expression: str, after: datetime) -> float:
    """In the hour that is repeated when the clocks go back, cronsim begins with times that have passed."""
    times = (each.timestamp() for each in _schedule(expression, after))
    return next(time for time in times if time > after.timestamp())


def _check_expression(expression: str) -> str:
    try:
        next(_schedule(expression, datetime.fromtimestamp(0, UTC)))
    except (CronSimError, ValueError, StopIteration):
        raise ValueError("must be a cron expression of five fields, such as 30 8 * * MON-FRI") from None
    return expression


Expression = Annotated[str, Field(max_length=1000), AfterValidator(_check_expression)]


class CronSettings(TriggerType):
    """Keeps a number of Jobs unfinished between two times."""

    EVIDENCE = Evidence.LEVEL

    timezone: Annotated[str, Field(max_length=100), AfterValidator(_check_zone)]
    start: Expression
    end: Expression
    desired_replicas: int = Field(gt=0, le=INT32_MAX)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.start == self.end:
            raise ValueError("start and end must differ")
        return self

    @property
    def queue(self) -> str:
        return f"{self.start} to {self.end}"

    def open(self, context: Context) -> Queue:
        return _Window(self, context.clock)

    def cautions(self) -> Iterator[Fault]:
        start, end = (_schedule(each, datetime.fromtimestamp(0, UTC)) for each in (self.start, self.end))
        if (start.days, start.months, start.weekdays) != (end.days, end.months, end.weekdays):
            yield Fault(
                ("end",),
                "has other days than start: the window stays open from a start until the next end, and is"
                " also open before an end that had no start; give both the same days unless you mean that",
            )

    def window(self, time: float) -> tuple[bool, float]:
        """Whether the window is open at `time`, and until when that is sure to stay so."""
        now = datetime.fromtimestamp(time, ZoneInfo(self.timezone))
        start_at, end_at = (_next_time(each, now) for each in (self.start, self.end))
        return end_at <= start_at, min(start_at, end_at)


class _Window(Queue):
    pace = Pace(active_s=3600.0, idle_s=3600.0)
    follows_polling_interval = False
    timeout_s = None

    def __init__(self, settings: CronSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._is_open, self._sure_until = False, 0.0

    async def read(self, cause: Cause) -> Measurement:
        if (now := self._clock()) >= self._sure_until:
            self._is_open, self._sure_until = self._settings.window(now)
        level = Level(float(self._settings.desired_replicas if self._is_open else 0), self._is_open)
        return Measurement(level=level, again_in_s=self._sure_until - now)


TYPES = {"cron": CronSettings}
