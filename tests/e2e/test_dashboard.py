"""What `jobtide run --dashboard` gives its page. `tests/dashboard/test_page.py` has the browser."""

import aiohttp

import jobtide.connectors.rabbitmq.connection  # noqa: F401  (lets the AMQP library name any queue, as RabbitMQ does)
from tests.dashboard.browser import MARKUP
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

JOB = Worker("unused").job_spec()
PASSWORD = "not-for-the-page"


async def test_the_view_follows_a_real_cluster(pool, jobtide, scaled_jobs, namespace, rabbitmq, queues):
    queue = await queues.declare(name=MARKUP)
    await queues.publish(queue, 3)
    await scaled_jobs.apply("worker", JOB, rabbit_trigger(rabbitmq.url, queue), maxReplicaCount=2)
    wrong_login = f"amqp://nobody:{PASSWORD}@{LOOPBACK}:{rabbitmq.port}/"
    await scaled_jobs.apply("locked-out", JOB, rabbit_trigger(wrong_login, queue))
    await pool.add_nodes("a")
    await pool.objects.create(pool.pod("lone", "a"))
    await pool.add_policy()

    def ask(name, host="tide.example"):
        query = {"chosen": f"{namespace}/{name}", "nodesFilter": pool.full("a")}
        url = f"http://{LOOPBACK}:{port}/view.json"
        return aiohttp.request("GET", url, params=query, headers={"Host": host})

    async def shows_it_all():
        async with ask("worker") as response:
            view = await response.json()
        rows = view["scaledJobs"]["rows"]
        assert (view["mode"], view["standby"], view["unlisted"]) == ("live", False, [])
        assert [row["label"] for row in rows] == ["Failing", "At maximum"]
        assert rows[1]["details"]["queues"][0]["name"] == MARKUP
        assert view["scaledJobs"]["sums"] == {"waiting": 3, "pending": 2, "running": 0}
        assert view["scaledJobs"]["history"]
        assert [row["reason"] for row in view["decisions"]["rows"]] == ["AtMaximum", "MessagesWaiting"]
        assert [row["reason"] for row in view["nodes"]["rows"]] == ["NotReplicated"]
        return True

    with reserved_port() as port:
        flags = ("--dashboard", f"{LOOPBACK}:{port}", "--dashboard-host", "tide.example")
        await jobtide.start("--namespace", namespace, *flags)
        await eventually(shows_it_all, 30)
        async with ask("locked-out") as response:
            text = await response.text()
        assert '"problem":"' in text and PASSWORD not in text
        async with ask("worker", host="other.example") as response:
            assert response.status == 403
        assert await jobtide.stop() == 0
