"""The command line. Commands import what they need when they run, so that each starts quickly."""

import sys
from typing import NoReturn

import click

from jobtide.cli.crds import crds
from jobtide.cli.demo import demo
from jobtide.cli.inspection import explain, status
from jobtide.cli.manifests import migrate, validate
from jobtide.cli.plan import plan
from jobtide.cli.redrive import redrive
from jobtide.cli.relay import relay
from jobtide.cli.replay import replay
from jobtide.cli.run import run
from jobtide.cli.simulate import simulate
from jobtide.cli.tail import tail
from jobtide.cli.values import note
from jobtide.errors import RunError

_EXAMPLES = {
    demo: ["--dashboard"],
    crds: ["| kubectl apply -f -"],
    validate: ["scaledjob.yaml secrets.yaml"],
    migrate: ["keda.yaml > jobtide.yaml"],
    run: ["--log-format text --dry-run", "--namespace media --http :8080 --leader-elect"],
    status: ["-n media"],
    explain: ["thumbnails -n media", "node/worker-7"],
    redrive: ["videos -n media --dry-run", "videos --reason OOMKilled --address localhost:5672"],
    tail: ["'amqp://rabbit/?exchange=jobtide'"],
    relay: ["--events 'amqp://rabbit/?exchange=events'"],
    replay: ["run.jsonl --check"],
    simulate: ["--trace arrivals.csv --boot 30s --target-wait 5s --html out.html"],
    plan: ["--policy scale-down.yaml", "-f dump.json"],
}
for _command, _examples in _EXAMPLES.items():
    # \b keeps click from wrapping the lines.
    _command.epilog = "\n  ".join(
        ["\b\nFor example:", *(f"jobtide {_command.name} {each}" for each in _examples)]
    )


@click.group(commands=list(_EXAMPLES), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jobtide", message="%(prog)s %(version)s")
def jobtide() -> None:
    """Turn queue messages into Kubernetes Jobs: the right number, at once."""


def main() -> NoReturn:
    try:
        sys.exit(jobtide.main(prog_name="jobtide", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except RunError as error:
        _fail(str(error), error.exit_code)
    except click.Abort:
        sys.exit(130)


def _fail(message: str, exit_code: int) -> NoReturn:
    note(message)
    sys.exit(exit_code)
