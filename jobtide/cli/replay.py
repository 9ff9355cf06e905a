from typing import TYPE_CHECKING

import click

from jobtide.cli.serving import TOPIC, distinct
from jobtide.cli.values import note, output_option
from jobtide.connectors.topics import Topic
from jobtide.errors import RunError

if TYPE_CHECKING:
    from jobtide.tools.replay import Difference

_DIFFERENCES_SHOWN = 3


@click.command()
@click.argument("log")
@click.option("--check", is_flag=True, help="Exit 1 if the decisions differ from the recorded ones.")
@click.option("--decisions", multiple=True, type=TOPIC, help="Publish the decisions here too; repeatable.")
@output_option("text", "json")
def replay(log: str, check: bool, decisions: tuple[Topic, ...], output: str) -> None:
    """Run a recorded LOG through the engine, and print its decisions.

    LOG is a file, - for standard input, or kafka://HOST:PORT/TOPIC. No cluster is touched.
    """
    import asyncio

    from jobtide.controller.streams.outbox import decision_letter, publish_all
    from jobtide.tools.replay import Difference, log_name, replay_steps
    from jobtide.views.terminal.decisions import decision_printer

    name, show = log_name(log), decision_printer(output)
    letters, count, differences = [], 0, 0
    for item in replay_steps(log, lambda warning: note(f"{name}: {warning}")):
        if isinstance(item, Difference):
            differences += 1
            if check and differences <= _DIFFERENCES_SHOWN:
                note(f"{name}: {_explain(item)}")
            continue
        count += 1
        show(item)
        if decisions:
            letters.append(decision_letter(item))
    if check and differences:
        raise RunError(f"{name}: {differences} of the decisions differ from the recorded ones")
    for topic in distinct(decisions):
        asyncio.run(publish_all(topic, letters))
    if check:
        note(f"{name}: all {count} decisions are as recorded")


def _explain(difference: "Difference") -> str:
    import orjson

    from jobtide.pipeline.codec.envelope import encode_decision

    recorded, replayed = difference.recorded, difference.replayed
    where = f"after the event on line {difference.line},"
    if recorded is None or replayed is None:
        only = recorded or replayed
        assert only
        return f"{where} {only.type} {only.id} is only in the {'log' if recorded else 'replay'}"
    was, now = (
        {**each.pop("data"), **each} for each in map(orjson.loads, map(encode_decision, (recorded, replayed)))
    )
    keys = [key for key in was | now if key != "mode" and was.get(key) != now.get(key)]
    changes = (f"{key} was {was.get(key)!r:.200}, is {now.get(key)!r:.200}" for key in keys)
    return (
        f"{where} {recorded.type} {recorded.id} differs: {'; '.join(changes) or 'in the order of its data'}"
    )
