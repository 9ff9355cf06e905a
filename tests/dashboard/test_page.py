"""The page in Chromium. Every visit also checks that nothing leaves the origin and the console is silent."""

from dataclasses import replace

import pytest
from playwright.async_api import expect

from jobtide.pipeline.records.problem import Problem
from jobtide.tools.simulator.objects import node, pod, policy
from tests.dashboard.browser import MARKUP, PHONE, chromium, visiting
from tests.dashboard.rig import Rig, served
from tests.servers.ports import reserved_port
from tests.strategies.nodes.rig import booking


async def test_the_page(subtests):
    """One test, or under xdist each worker would start a browser of its own."""
    async with chromium() as browser:
        for visit in VISITS:
            with subtests.test(visit.__name__):
                await visit(browser)


def names(page, section="scaledJobs"):
    return page.locator(f"#{section} .name")


async def it_goes_from_empty_to_live_and_says_when_it_is_cut_off(browser):
    with reserved_port() as port:
        rig = Rig(port)
        await rig.advance()
        server = rig.serving()
        await server.__aenter__()
        async with visiting(browser, rig.url, tolerating="net::ERR_") as page:
            empty = page.locator(".empty strong")
            await expect(empty).to_have_text(["No ScaledJobs yet", "No decisions yet", "Scale-down is off"])
            await expect(page.locator("#scaledJobs .empty")).to_contain_text(
                "Apply one with kubectl apply, or"
            )
            await expect(page.locator("#nodes .empty")).to_contain_text("off. jobtide plan shows")

            rig.add("media/thumbnails", messages=5, maxReplicaCount=3)
            rig.nodes.add(policy(), node("blocked"), pod("lone", "blocked", owner=""), node("spare", "8"))
            rig.nodes.add(*booking(1, {"requests": {"cpu": "7"}}))
            await rig.advance(12)

            figures = ["2 messages waiting", "3 Jobs running", "0 pending"]
            await expect(page.locator("#overview .value")).to_have_text(figures)
            await expect(page.locator(".summary")).to_contain_text("maxReplicaCount is 3")
            await expect(page.locator("#decisions .state")).to_have_text(["Hold", "Create 3 Jobs"])
            await expect(page.locator("#decisions .inputs").last).to_contain_text("needed 5")
            await expect(page.locator("#nodes .state")).to_have_text(["Booking", "Blocked", "Booked"])
            await expect(page.locator("#nodes tbody")).to_contain_text(
                ["default/lone", "default/train holds"]
            )

            await server.__aexit__(None, None, None)
            await expect(page.get_by_role("status")).to_contain_text("Disconnected")
            await expect(names(page)).to_have_text(["media/thumbnails"])
            async with rig.serving():
                await expect(page.locator("#connection")).to_have_text("Live")
                await page.close()


async def it_says_when_it_is_a_standby_a_dry_run_or_a_shadow(browser):
    standby = True
    async with served(mode="dry-run", standby=lambda: standby) as rig:
        rig.add("media/thumbnails")
        await rig.advance()
        state = rig.store.scaled_jobs["media/thumbnails"]
        state.record = replace(state.record, keda="shadow")
        async with visiting(browser, rig.url) as page:
            notices = page.locator("#notices strong")
            await expect(notices).to_have_text(["Standby.", "Dry run.", "Shadow mode."])
            await expect(page).to_have_title("Standby · jobtide")
            await expect(page.locator("main")).to_be_hidden()

            standby = False
            await expect(notices).to_have_text(["Dry run.", "Shadow mode."])
            await expect(page.locator(".summary .tag")).to_have_text("KEDA shadow")
            await expect(page.locator("main")).to_be_visible()


async def users_text_stays_text_and_fits_a_phone(browser):
    text = MARKUP + "w" * 150
    async with served() as rig:
        rig.add("media/thumbnails", text, messages=1)
        rig.add(f"{'n' * 63}/{'w' * 63}", maxReplicaCount=2_000_000_000)
        rig.add("media/behind", messages=1200, maxReplicaCount=1)
        rig.nodes.add(policy("p" * 200), node("n" * 253), pod(text, "n" * 253, owner=""))
        await rig.advance()
        rig.queues["media/thumbnails"].set_outage(Problem("Refused", f"the broker says {text}"))
        await rig.advance()
        url = f"{rig.url}#scaledJob=media/thumbnails"
        async with visiting(browser, url, viewport=PHONE, color_scheme="dark") as page:
            await expect(page.locator(".details code")).to_have_text(text)
            await expect(page.locator(".summary .why").first).to_contain_text(f"the broker says {text}")
            await expect(page.locator("#nodes .why")).to_contain_text(text)
            await page.evaluate("text => { location.hash = `scaledJob=${encodeURIComponent(text)}` }", text)
            await expect(page.locator("#decisions .remark")).to_contain_text(text)
            await expect(page.locator("main img, main script")).to_have_count(0)
            await page.get_by_role("button", name="Show all").click()
            await expect(page.locator("#decisions .subject")).to_have_count(3)

            await names(page).first.click()
            await expect(page.locator(".details")).to_be_visible()
            sticking_out = """all => all.filter((each) => {
                const edge = (each.parentNode.closest(".card") ?? document.body).getBoundingClientRect();
                return each.getBoundingClientRect().right > edge.right;
            }).map((each) => each.outerHTML)"""
            for width in (320, PHONE["width"], 720, 1130):
                await page.set_viewport_size({"width": width, "height": 700})
                assert await page.locator("body *").evaluate_all(sticking_out) == []
                assert await page.evaluate("document.documentElement.scrollWidth") == width

            background = "getComputedStyle(document.body).backgroundColor"
            dark = await page.evaluate(background)
            await page.emulate_media(color_scheme="light")
            assert await page.evaluate(background) != dark


async def the_keyboard_reaches_everything_and_keeps_its_place(browser):
    async def tab_to(target):
        for _ in range(12):
            await page.keyboard.press("Tab")
            if await target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab doesn't reach {target}")

    async with served() as rig:
        rig.add("a/first", messages=4)
        rig.add("b/second", maxReplicaCount=1)
        await rig.advance(12)
        async with visiting(browser, rig.url) as page:
            await tab_to(page.get_by_role("slider", name="Backlog"))
            await page.keyboard.press("ArrowLeft")
            await expect(page.locator("#overview .value").first).to_have_text("4 messages waiting")

            second = page.get_by_role("button", name="b/second")
            await tab_to(second)
            await page.keyboard.press("Enter")
            await expect(second).to_have_attribute("aria-expanded", "true")
            assert page.url.endswith("#scaledJob=b/second")
            rig.publish("b/second", 2)
            await rig.advance()
            await expect(names(page)).to_have_text(["b/second", "a/first"])
            await expect(second).to_be_focused()
            await expect(page.locator("#decisions .subject")).to_have_text(["b/second"] * 2)
            await page.keyboard.press("Escape")
            await expect(page.locator(".details")).to_have_count(0)

            await tab_to(page.get_by_role("button", name="Pause"))
            await page.keyboard.press("Space")
            rig.publish("a/first", 1)
            await rig.advance()
            await expect(page.locator("#decisions .remark")).to_have_text("Paused; 1 newer.")
            await expect(page.locator("#decisions li")).to_have_count(3)
            await page.keyboard.press("Space")
            await expect(page.locator("#decisions li")).to_have_count(4)


async def a_thousand_scaled_jobs_and_nodes(browser):
    async with served() as rig:
        for number in range(1000):
            rig.add(f"team/worker-{number:03}", f"queue-{number * 7}", maxReplicaCount=1)
        rig.nodes.add(policy(), *(node(f"node-{number:03}") for number in range(1000)))
        rig.nodes.add(pod("lone", "node-900", owner=""))
        rig.publish("team/worker-777", 2)
        await rig.advance()
        assert len((await rig.get("view.json"))[1]) < 20_000

        async with visiting(browser, rig.url) as page:
            await expect(names(page).first).to_have_text("team/worker-777")
            await expect(names(page, "nodes").first).to_have_text("node-900")
            await expect(page.locator("tbody")).to_have_count(20)

            last = page.get_by_role("button", name="team/worker-008")
            await last.focus()
            rig.publish("team/worker-555", 3)
            await rig.advance()
            await expect(page.locator("#summary")).to_contain_text("1,000 ScaledJobs2 held")
            await expect(last).to_be_focused()

            await page.locator("#scaledJobs").get_by_role("button", name="Next").click()
            await expect(page.locator("#scaledJobs footer span")).to_contain_text("20 of 1,000")
            await expect(names(page).first).to_have_text("team/worker-008")
            await page.get_by_label("Order of ScaledJobs").select_option("Most waiting")
            await expect(names(page).first).to_have_text("team/worker-555")
            await page.get_by_label("Filter ScaledJobs").fill("QUEUE-6993")
            await expect(names(page)).to_have_text(["team/worker-999"])
            await page.get_by_label("Filter nodes").fill("no such")
            await expect(page.locator("#nodes .empty strong")).to_have_text("No node matches")


VISITS = (
    it_goes_from_empty_to_live_and_says_when_it_is_cut_off,
    it_says_when_it_is_a_standby_a_dry_run_or_a_shadow,
    users_text_stays_text_and_fits_a_phone,
    the_keyboard_reaches_everything_and_keeps_its_place,
    a_thousand_scaled_jobs_and_nodes,
)
