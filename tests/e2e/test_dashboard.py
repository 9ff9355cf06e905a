"""`jobtide run --dashboard` in Chromium."""

import aiohttp
from playwright.async_api import expect

import connectors.rabbitmq.connection  # noqa: F401  (lets the AMQP library name any queue, as RabbitMQ does)
from tests.dashboard.browser import MARKUP, chromium, visiting
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.worker import Worker

JOB = Worker("unused").job_spec()
PASSWORD = "not-for-the-page"


async def test_the_page_follows_a_real_cluster(pool, jobtide, scaled_jobs, namespace, rabbitmq, queues):
    queue = await queues.declare(name=MARKUP)
    await scaled_jobs.apply("worker", JOB, rabbit_trigger(rabbitmq.url, queue), maxReplicaCount=2)
    wrong_login = f"amqp://nobody:{PASSWORD}@{LOOPBACK}:{rabbitmq.port}/"
    await scaled_jobs.apply("locked-out", JOB, rabbit_trigger(wrong_login, queue))
    await pool.add_nodes("a")
    await pool.objects.create(pool.pod("lone", "a"))
    await pool.add_policy()

    with reserved_port() as port:
        url, flags = f"http://{LOOPBACK}:{port}/", ("--dashboard", f"{LOOPBACK}:{port}")
        await jobtide.start("--namespace", namespace, *flags, "--dashboard-host", "tide.example")
        async with chromium() as browser, visiting(browser, f"{url}#scaledJob={namespace}/worker") as page:
            await expect(page.locator(".summary .state")).to_have_text(["Failing", "Idle"])
            await expect(page.locator(".details code")).to_have_text(MARKUP)

            await queues.publish(queue, 3)
            await expect(page.locator(".summary .state")).to_have_text(["Failing", "At maximum"])
            figures = ["3 messages waiting", "0 Jobs running", "2 pending"]
            await expect(page.locator("#overview .value")).to_have_text(figures)
            await expect(page.locator("#decisions li").last).to_contain_text("MessagesWaiting")
            await page.get_by_label("Filter nodes").fill(pool.full("a"))
            await expect(page.locator("#nodes tbody")).to_contain_text(
                [f"{namespace}/lone has no controller"]
            )
            await expect(page.locator("main img, main script")).to_have_count(0)
            await expect(page.locator(".notice")).to_have_count(0)

        view = f"{url}view.json?chosen={namespace}/locked-out"
        async with aiohttp.request("GET", view, headers={"Host": "tide.example"}) as response:
            text = await response.text()
        assert '"problem":"' in text and PASSWORD not in text
        async with aiohttp.request("GET", view, headers={"Host": "other.example"}) as response:
            assert response.status == 403
        assert await jobtide.stop() == 0
