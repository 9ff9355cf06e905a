"""The page in Chromium. Every visit also checks that nothing leaves the origin and the console is silent."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from jobtide.pipeline.records.problem import Problem
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.broker import Message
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
            await expect(page.locator("#decisions .steps").last.locator("p")).to_have_text(
                [
                    "(5 waiting - 0 that earlier Jobs had room for) / 1 a Job = 5 needed",
                    "maxReplicaCount 3 - 0 unfinished = room for 3",
                    "so create 3",
                ]
            )
            await expect(page.locator("#nodes .state")).to_have_text(["Booking", "Blocked", "Booked"])
            await expect(page.locator("#nodes tbody")).to_contain_text(
                ["default/lone", "default/train holds"]
            )

            await server.__aexit__(None, None, None)
            await expect(page.get_by_role("status")).to_contain_text("Disconnected")
            await expect(names(page)).to_have_text(["media/thumbnails"])
            await page.evaluate("location.hash = 'span=1h'")
            await expect(page.get_by_label("1 hour")).to_be_disabled()
            await expect(page.locator(".segments .drawn")).to_have_text("5 min")
            async with rig.serving():
                await expect(page.locator("#connection")).to_have_text("Live")
                await expect(page.locator(".segments .drawn")).to_have_text("1 hour")
                await expect(page.locator("#overview .x").first).to_contain_text("60 min ago")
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
        for _ in range(16):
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


async def the_address_is_the_view(browser):
    async with served() as rig:
        for number in range(12):
            rig.add(f"team/worker-{number:02}", maxReplicaCount=1)
        rig.add("team/upheld")
        rig.publish("team/worker-05", 2)
        await rig.advance()
        url = f"{rig.url}#scaledJob=team/worker-07&span=nonsense&page=-1"
        async with visiting(browser, url, viewport=PHONE) as page:
            opened = page.locator(".chosen .name")
            await expect(opened).to_be_in_viewport()
            await page.get_by_label("Order of ScaledJobs").select_option("By name")
            await expect(names(page).first).to_have_text("team/upheld")
            await expect(opened).to_have_text("team/worker-07")

            await page.get_by_label("1 hour").click()
            await page.get_by_label("Kind of decision").select_option("Trouble")
            await page.get_by_label("Filter ScaledJobs").press_sequentially("held")
            assert page.url.endswith("#span=1h&filter=held&order=name&decisions=trouble")
            await page.reload()
            await expect(names(page)).to_have_text(["team/upheld", "team/worker-05"])
            await expect(page.get_by_label("Filter ScaledJobs")).to_have_value("held")
            await expect(page.get_by_label("1 hour")).to_be_checked()
            await expect(page.locator("#decisions .state")).to_have_text(["Hold"])

            await page.get_by_role("link", name="1 held").click()
            await expect(names(page)).to_have_text(["team/worker-05"])
            await page.go_back()
            await expect(names(page)).to_have_count(2)
            await page.go_back()
            await expect(opened).to_have_text("team/worker-07")
            await expect(page.get_by_label("Filter ScaledJobs")).to_have_value("")

            await page.goto(f"{rig.url}#scaledJob=team/gone")
            await expect(page.get_by_role("alert")).to_contain_text("There is no ScaledJob team/gone.")
            await expect(page.get_by_role("alert")).to_be_in_viewport()


async def a_removed_node_has_a_history_with_dates(browser):
    async with served() as rig:
        rig.nodes.add(policy(unneededTime="2s", delayAfterAdd="0s", removal="DeleteNode"))
        rig.nodes.add(node("old-1"), node("old-2"), node("stays"), pod("lone", "stays", owner=""))
        await rig.advance(30)
        async with visiting(browser, rig.url, timezone_id="UTC") as page:
            subjects = page.locator("#decisions .subject")
            await expect(page.locator("#nodes .remarks")).to_contain_text("Given back so far: 2 nodes")
            await page.get_by_label("Filter nodes").fill("old-2")
            await page.get_by_role("link", name="search the decisions").click()
            await expect(subjects).to_have_text(["old-2"] * 2)
            await subjects.first.click()
            await page.reload()
            await expect(page.locator("#decisions .remark")).to_contain_text(
                "old-2, which isn't in the cluster"
            )
            await expect(page.locator("#decisions .state")).to_have_text(["Remove", "Cordon"])
            day = datetime.fromtimestamp(START, UTC)
            await expect(page.locator("#decisions time").first).to_contain_text(
                f"{day:%b} {day.day} {day:%H:%M}"
            )

            await page.get_by_role("link", name="1 blocked").click()
            await names(page, "nodes").click()
            await expect(page.locator("#nodes .chosen .name")).to_have_text("stays")
            await expect(subjects).to_have_count(0)


async def a_tap_reads_a_moment_off_both_charts(browser):
    async with served() as rig:
        rig.add("a/first", messages=4)
        await rig.advance(200)
        async with visiting(browser, rig.url, viewport=PHONE, has_touch=True, timezone_id="UTC") as page:
            first = f"{datetime.fromtimestamp(START + 2, UTC):%H:%M:%S}"
            for name in ("Backlog", "Jobs"):
                await page.get_by_role("slider", name=name).tap(position={"x": 5, "y": 20})
                await expect(page.locator("#overview time")).to_contain_text([first, first])
                await expect(page.locator("#overview .value").first).to_have_text("4 messages waiting")
            await page.get_by_role("heading", name="Overview").tap()
            await expect(page.locator("#overview time")).to_have_count(0)


async def dispatch_and_target_wait_are_told_in_words(browser):
    async with served() as rig:
        rig.add("a/mail", dispatch={"retry": {"attempts": 2}}, targetWait="1s", minReplicaCount=1)
        await rig.advance(20)
        rig.publish("a/mail", 1)
        await rig.advance(80)
        rig.queues["a/mail"].publish(Message(rig.world.agenda(), poison=True))
        await rig.advance(180)
        async with visiting(browser, f"{rig.url}#scaledJob=a/mail&decisionFilter=message.") as page:
            await expect(page.locator(".note").first).to_have_text("1 succeeded, 1 retried, 1 dead-lettered")
            for words in ("from publish to start", "to finish", "Jobs wanted", "messages wait", "have idled"):
                await expect(page.locator(".details")).to_contain_text(words)
            for words in (
                "Dead letter",
                "Retry a message",
                "Use 1 warm Job",
                "attempt 1 of 2",
                "exit code 1",
            ):
                await expect(page.locator("#decisions ol")).to_contain_text(words)
            assert not re.search(r"delaySeconds|-at |-code|\dT\d", await page.locator("main").inner_text())


VISITS = (
    the_address_is_the_view,
    a_removed_node_has_a_history_with_dates,
    a_tap_reads_a_moment_off_both_charts,
    dispatch_and_target_wait_are_told_in_words,
    it_goes_from_empty_to_live_and_says_when_it_is_cut_off,
    it_says_when_it_is_a_standby_a_dry_run_or_a_shadow,
    users_text_stays_text_and_fits_a_phone,
    the_keyboard_reaches_everything_and_keeps_its_place,
    a_thousand_scaled_jobs_and_nodes,
)
