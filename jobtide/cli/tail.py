import click

from jobtide.cli.brokers import TOPIC
from jobtide.cli.serving import serve
from jobtide.cli.values import note, output_option, setting
from jobtide.connectors.topics import Topic


@click.command()
@click.argument("url", type=TOPIC, required=False)
@setting("--decisions", multiple=True, type=TOPIC, help="The same as URL.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Show this namespace only; repeatable.")
@output_option("text", "json")
def tail(url: Topic | None, decisions: tuple[Topic, ...], namespaces: tuple[str, ...], output: str) -> None:
    """Follow the decisions that `run --decisions URL` publishes, from now on."""
    topic = url or next(iter(decisions), None)
    if topic is None:
        raise click.UsageError("name the topic: jobtide tail URL, or set JOBTIDE_DECISIONS")

    from jobtide.pipeline.decisions import Decision
    from jobtide.tools.tail import follow_until_stopped
    from jobtide.views.terminal.decisions import decision_printer

    print_decision = decision_printer(output)

    def show(decision: Decision) -> None:
        if not namespaces or decision.data.get("namespace") in namespaces:
            print_decision(decision)

    serve(follow_until_stopped(topic, show, note), "info", "text")
