"""An SQS queue's counts. There is no bell: a receive would count towards the queue's redrive limit."""

from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace
from jobtide.connectors.sqs.client import Client
from jobtide.connectors.sqs.settings import Location

STALE_S = 60.0  # what AWS says that its counts may need to settle
_FOR_THE_STATUS = Pace(closely_s=5.0, active_s=5.0, idle_s=20.0, idle_per_s=100)


class SqsQueue(Queue):
    pace = Pace(idle_per_s=100)  # Requests are billed, and a few seconds matter little beside that minute.
    # After a reported failure the core waits for counts that are newer, so one stray 500 would cost a minute.
    failures_forgiven = 2

    def __init__(self, context: Context, location: Location, *, counts_delayed: bool) -> None:
        self._client, self._url = Client(context, location), location.queue_url
        self._kinds = ("NotVisible", "", "Delayed") if counts_delayed else ("NotVisible", "")
        self.budget = context.share(Budget, location.address)
        if context.dispatched:  # The long poll finds the messages, and requests are billed.
            self.pace = _FOR_THE_STATUS

    async def read(self, cause: Cause) -> Measurement:
        in_flight, *waiting = await self._client.counts(self._url, *self._kinds)
        return Measurement(ready=sum(waiting), unacked=in_flight, age_s=STALE_S)
