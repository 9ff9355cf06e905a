"""The command line. Commands import what they need when they run, so that each starts quickly."""

import sys
from importlib import import_module
from typing import NoReturn

import click

from jobtide.cli.values import note
from jobtide.errors import RunError

_COMMANDS = {  # each with its module, and examples
    "demo": ("demo", ["--dashboard"]),
    "crds": ("manifests", ["| kubectl apply -f -"]),
    "validate": ("manifests", ["scaledjob.yaml secrets.yaml"]),
    "migrate": ("manifests", ["keda.yaml > jobtide.yaml"]),
    "run": ("run", ["--log-format text --dry-run", "--namespace media --http :8080 --leader-elect"]),
    "status": ("inspection", ["-n media"]),
    "explain": ("inspection", ["thumbnails -n media", "node/worker-7"]),
    "redrive": (
        "redrive",
        ["videos -n media --dry-run", "videos --reason OOMKilled --address localhost:5672"],
    ),
    "tail": ("streams", ["'amqp://rabbit/?exchange=jobtide'"]),
    "relay": ("streams", ["--events 'amqp://rabbit/?exchange=events'"]),
    "replay": ("replay", ["run.jsonl --check"]),
    "simulate": ("simulate", ["--trace arrivals.csv --boot 30s --target-wait 5s --html out.html"]),
    "plan": ("plan", ["--policy scale-down.yaml", "-f dump.json"]),
}


class _Commands(click.Group):
    """Only the module of the command that is asked for is imported."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name all are loaded, so that click can suggest one.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            module, examples = _COMMANDS[name]
            command = getattr(import_module(f"jobtide.cli.{module}"), name)
            # \b keeps click from wrapping the lines.
            command.epilog = "\n  ".join(
                ["\b\nFor example:", *(f"jobtide {name} {each}" for each in examples)]
            )
            self.add_command(command)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jobtide", message="%(prog)s %(version)s")
def jobtide() -> None:
    """Turn queue messages into Kubernetes Jobs: the right number, at once."""


def main() -> NoReturn:
    try:
        sys.exit(jobtide.main(prog_name="jobtide", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.ClickException, RunError) as error:
        note(str(error) if isinstance(error, RunError) else error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
