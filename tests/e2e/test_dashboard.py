"""`jobtide run --dashboard` on a real API server: what it answers, and its page in Chromium."""

import aiohttp
from playwright.async_api import expect

import jobtide.connectors.rabbitmq.connection  # noqa: F401  (lets the AMQP library name any queue, as RabbitMQ does)
from tests.dashboard.browser import MARKUP, chromium, visiting
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.waiting import eventually
from tests.servers.worker import MISSING_IMAGE, Worker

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


async def test_the_page_through_a_bad_image_dispatch_and_a_restart(
    jobtide, scaled_jobs, namespace, rabbitmq, queues, kubelet
):
    stuck, mail, first, second = [await queues.declare() for _ in range(4)]
    for queue, count in ((stuck, 1), (mail, 1), (first, 2), (second, 3)):
        await queues.publish(queue, count)

    def apply(name, job, *sources, **spec):
        return scaled_jobs.apply(name, job, *(rabbit_trigger(rabbitmq.url, each) for each in sources), **spec)

    await apply("bad-image", Worker(stuck.name).job_spec(MISSING_IMAGE), stuck)
    await apply(
        "mail",
        Worker(mail.name, fault="crash").job_spec(),
        mail,
        dispatch={"retry": {"attempts": 2, "delay": "1s"}},
    )
    await apply("two-queues", Worker(first.name, pull=600).job_spec(), first, second, maxReplicaCount=2)

    with reserved_port() as port:
        await jobtide.start("--namespace", namespace, "--dashboard", f"{LOOPBACK}:{port}")
        url = f"http://{LOOPBACK}:{port}/#scaledJob={namespace}/two-queues"
        async with chromium() as browser, visiting(browser, url, tolerating="net::ERR_") as page:
            details, decisions = page.locator(".details"), page.locator("#decisions ol")
            await expect(details.locator("dd")).to_contain_text(
                [f"{first.name} · 2 waiting", f"{second.name} · 3 waiting"]
            )
            await expect(decisions).to_contain_text("maxReplicaCount 2 - 0 unfinished = room for 2")

            await page.get_by_role("button", name=f"{namespace}/mail").click()
            await expect(decisions.locator(".state")).to_contain_text(["Dead letter", "Retry a message"])
            await expect(details).to_contain_text("0 succeeded, 1 retried, 1 dead-lettered")

            await page.get_by_role("link", name="failing").click()
            await page.get_by_role("button", name=f"{namespace}/bad-image").click()
            (job,) = await scaled_jobs.jobs("bad-image")
            look_at = f"kubectl -n {namespace} describe pods -l job-name={job['metadata']['name']}"
            await expect(page.locator(".chosen .why").first).to_contain_text("can't start")
            await expect(details).to_contain_text(look_at)

            await page.get_by_role("button", name="Pause").click()
            await scaled_jobs.until_status("bad-image", failingJob=job["metadata"]["name"])
            await jobtide.kill()
            await expect(page.locator("#connection")).to_have_text("Disconnected")
            await jobtide.crash_and_restart()
            await expect(page.locator("#connection")).to_have_text("Live")
            await expect(page.locator("#pause")).to_have_text("Pause")
            await expect(page.locator(".chosen .state")).to_have_text("Failing")
            await expect(details).to_contain_text(look_at)
            await expect(page.get_by_label("Filter ScaledJobs")).to_have_value("is:failing")
    await queues.delete(f"{mail.name}.dead-letter")
