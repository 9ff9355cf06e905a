"""What the dashboard answers, with no browser."""

import asyncio
import socket
from dataclasses import replace

import pytest

from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Output
from jobtide.tools.demo.showcase import start_showcase
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import node, policy
from jobtide.views.web.dashboard.decisions import DECISIONS_MAX
from tests.commands import background, jobtide
from tests.dashboard.rig import Rig, served
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.waiting import eventually


async def test_it_answers_to_addresses_localhost_and_the_names_it_was_given():
    allowed = ["localhost:80", "LOCALHOST.", "10.1.2.3:1", "[::1]:1", "tide.example", "a.corp.example:443"]
    refused = ["other.example", "localhost.other.example", "10.1.2.3.other.example", "xtide.example"]
    async with served(hosts=["Tide.example", "*.corp.example"]) as rig:
        for path in ("", "view.json", "main.js"):
            for hosts, status in ((allowed, 200), (refused, 403), (["[::1", ":80"], 400)):
                for host in hosts:
                    assert (await rig.get(path, headers={"Host": host}))[0] == status, host

        _, text, headers = await rig.get(headers={"Host": "other.example:8090"})
        assert text.endswith("start jobtide with --dashboard-host other.example\n")
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (
            "text/plain; charset=utf-8",
            "nosniff",
        )


async def test_it_only_reads_and_names_what_is_wrong_with_a_query():
    async with served() as rig:
        assert {route.method for route in rig.dashboard.routes().router.routes()} == {"GET", "HEAD"}
        assert (await rig.get())[2]["Content-Security-Policy"].startswith("default-src 'none';")
        assert (await rig.get("dashboard.py"))[0] == 404
        status, text, _ = await rig.get("view.json?nodesPage=-1")
        assert (status, text) == (400, "nodesPage: Input should be greater than or equal to 0\n")


async def test_each_scaled_job_says_how_it_stands_and_trouble_comes_first():
    async with served() as rig:
        rig.add("a/idle")
        rig.add("b/busy", messages=2)
        rig.add("c/full", messages=5, maxReplicaCount=3)
        rig.add("d/cut-off")
        rig.add("e/invalid", maxReplicaCount=2)
        rig.queues["d/cut-off"].set_outage(Problem("BrokerUnreachable", "connection refused"))
        await rig.advance()
        invalid = rig.store.scaled_jobs["e/invalid"]
        invalid.record = replace(invalid.record, problem=Problem("InvalidSpec", "x" * 10_000))

        listed = (await rig.view())["scaledJobs"]

    assert [(row["key"], row["label"], row["reason"], row["waiting"]) for row in listed["rows"]] == [
        ("d/cut-off", "Failing", "DepthUnknown", None),
        ("e/invalid", "Failing", "InvalidSpec", 0),
        ("c/full", "At maximum", "AtMaximum", 5),
        ("a/idle", "Idle", "QueueEmpty", 0),
        ("b/busy", "Active", "JobsOnTheWay", 2),
    ]
    assert len(listed["rows"][1]["message"]) == 600
    assert listed["sums"] == {"waiting": 7, "pending": 5, "running": 0}


async def test_a_fresh_tab_gets_the_past():
    async with served() as rig:
        rig.add("media/thumbnails", messages=3)
        rig.add("media/other", messages=1)
        await rig.advance(14)

        listed = (await rig.view(chosen="media/thumbnails"))["scaledJobs"]

    assert listed["history"]["waiting"] == [4, 4, 4, 4, 4, 0, 0]
    other, chosen = listed["rows"]
    assert other["details"] is None
    assert chosen["details"]["history"]["running"] == [0, 0, 0, 0, 0, 3, 3]


async def test_an_open_row_agrees_with_its_details_between_two_surveys():
    async with served() as rig:
        rig.add("media/thumbnails")
        await rig.advance()
        await rig.view()
        rig.publish("media/thumbnails", 3)
        rig.world.agenda.run_for(0.5)

        (row,) = (await rig.view(chosen="media/thumbnails"))["scaledJobs"]["rows"]

    assert (row["waiting"], row["pending"], row["details"]["queues"][0]["ready"]) == (3, 3, 3)


async def test_decisions_are_bounded_and_routine_ones_leave_the_rare_ones():
    def announce(number, type, reason):
        data = {"reason": reason, "message": "why", "jobs": ["job"] * 1000, "inputs": {"pods": [1], "max": 3}}
        decision = Decision(f"run-{number}", number, START, "live", type, "a/b", data)
        rig.dashboard(Tick(START), Output(decisions=[decision]))

    async with served() as rig:
        announce(1, "command.failed", "QuotaExceeded")
        for number in range(2, DECISIONS_MAX + 10):
            announce(number, "jobs.delete", "HistoryLimit")

        assert (await rig.view(decisionsKind="all"))["decisions"]["matched"] == DECISIONS_MAX
        (row,) = (await rig.view())["decisions"]["rows"]
        assert (row["sequence"], row["count"], len(row["names"]), row["steps"]) == (1, 1000, 2, ["max 3"])


async def test_the_engine_runs_during_a_survey_and_may_delete_what_is_being_surveyed():
    async with served() as rig:
        rig.nodes.add(policy(), *(node(f"node-{number:03}") for number in range(200)))
        for number in range(200):
            rig.add(f"a/worker-{number}")
        await rig.advance()
        asking = asyncio.create_task(rig.view(nodesOrder="name", nodesPage=1000))
        while not asking.done():
            if rig.dashboard._surveying.locked():
                rig.store.scaled_jobs.popitem()[1].record = None
                rig.store.scale_down.cluster.nodes.popitem()
            await asyncio.sleep(0)

        view = asking.result()
        assert 150 < view["scaledJobs"]["total"] < 200 and 150 < view["nodes"]["total"] < 200


async def test_a_browser_that_stops_reading_gets_no_more_and_delays_nobody():
    with reserved_port() as port:
        rig, answers = Rig(port), []
        app = rig.dashboard.routes()

        async def count(request, response):
            answers.append(request.path)

        app.on_response_prepare.append(count)
        rig.dashboard.routes = lambda: app
        async with rig.serving():
            with socket.create_connection((LOOPBACK, port)) as stalled:
                stalled.sendall(b"GET /style.css HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1500)
                before = 0
                while len(answers) <= 1 or len(answers) != before + 1:
                    before = len(answers)
                    assert (await rig.view())["mode"] == "live"

                assert 0 < answers.count("/style.css") < 1500


async def test_the_demo_shows_every_kind_of_thing_and_stays_the_same_size():
    with reserved_port() as port:
        rig = Rig(port)
        rig.world, rig.dashboard = await start_showcase(START)
        labels, about_nodes, steps, sizes = set(), set(), set(), []
        async with rig.serving():
            for _ in range(75):
                await rig.advance(4)
                view = await rig.view(decisionsKind="nodes")
                labels |= {row["label"] for part in ("scaledJobs", "nodes") for row in view[part]["rows"]}
                sizes.append(sum(map(len, rig.world.nodes.objects.values())))
                about_nodes |= {row["type"] for row in view["decisions"]["rows"]}
                steps |= {row["step"][:20] for row in view["nodes"]["rows"]}

    assert labels >= {"Active", "Idle", "At maximum", "Backing off", "Failing"}
    assert labels >= {"Booked", "Blocked", "In use", "Unneeded", "Cordoned"}
    assert "it has been unneeded" in steps
    assert about_nodes >= {"node.cordon", "node.drain", "node.remove"}
    assert min(sizes[-30:]) < 70


async def test_the_demo_command_serves_until_it_is_stopped(tmp_path):
    output = tmp_path / "output"
    with reserved_port() as port:
        address, rig = f"{LOOPBACK}:{port}", Rig(port)
        async with background(output, "-m", "jobtide", "demo", "--dashboard", address) as process:
            await eventually(output.read_text, timeout=60)
            first = await rig.view()

            async def has_moved_on():
                return (await rig.view())["scaledJobs"]["history"]["end"] > first["now"]

            await eventually(has_moved_on)

    assert (first["mode"], len(first["scaledJobs"]["history"]["waiting"])) == ("demo", 150)
    assert process.returncode == 0
    (line,) = output.read_text().splitlines()
    assert f"http://{address}/" in line


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--dashboard", "8090"], "must be HOST:PORT"), (["--dashboard", "--record", "log"], "can't go with")],
)
def test_the_demo_command_refuses_in_one_line(arguments, words):
    result = jobtide("demo", *arguments)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and words in line
