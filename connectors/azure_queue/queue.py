"""An Azure queue's depth. Its count includes hidden messages, and a peek shows up to 32 that wait."""

from jobtide.connectors.azure_queue.client import BATCH_MAX, Client
from jobtide.connectors.azure_queue.settings import Account
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace

_PEEKS_MAX = 2  # for one reading of a queue that keeps changing


class AzureQueue(Queue):
    pace = Pace(idle_per_s=100)  # A request costs the SDK about a millisecond.
    timeout_s = None

    def __init__(self, context: Context, account: Account, name: str) -> None:
        self._client = Client(context, account, name)
        self.budget = context.share(Budget, account.address)
        self._waiting = self._hidden = 0

    async def read(self, cause: Cause) -> Measurement:
        total, seen, total_before = await self._client.count(), 0, self._waiting + self._hidden
        for _ in range(_PEEKS_MAX):
            if not total:
                break
            async with self._client.asking() as queue:
                seen = len(await queue.peek_messages(BATCH_MAX))
            if seen >= BATCH_MAX or (seen, total) == (self._waiting, total_before):
                break
            # A message that came or went between the two requests would pass for one that was taken.
            counted, total = total, await self._client.count()
            if total == counted:
                break
        if not total:
            self._waiting = self._hidden = 0
        elif seen < BATCH_MAX:
            self._waiting, self._hidden = seen, max(total - seen, 0)
        else:
            # Takes don't show now. Those known to be hidden stay so, and are the first to be deleted.
            deleted = max(total_before - total, 0)
            self._hidden = max(min(self._hidden - deleted, total - seen), 0)
            self._waiting = max(total - self._hidden, seen)
        return Measurement(ready=self._waiting, unacked=self._hidden)
