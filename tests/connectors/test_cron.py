from jobtide.connectors.cron.settings import CronSettings
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.poller import Poller
from jobtide.connectors.queues import Reporter
from jobtide.pipeline.events.queues import Level
from tests.servers.waiting import eventually

WINDOW = {"timezone": "UTC", "start": "0 0 * * *", "end": "5 0 * * *", "desiredReplicas": "2"}


async def test_the_end_of_a_window_is_reported_unasked():
    events, time_of_day_s = [], 300 - 0.05
    reporter = Reporter(events.append, lambda: time_of_day_s, "default", "uid", "trigger")
    monitor = Poller(AllowedHosts()).monitor(CronSettings.model_validate(WINDOW), {}, reporter)
    await eventually(lambda: len(events) == 1)
    monitor.measure(closely=False)
    await eventually(lambda: len(events) == 2)
    time_of_day_s = 300
    await eventually(lambda: len(events) == 3)
    monitor.close()
    assert [event.reading.level for event in events] == [Level(2, True), Level(2, True), Level(0, False)]
