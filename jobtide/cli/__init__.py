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


@click.group(
    commands=[
        demo,
        crds,
        validate,
        migrate,
        run,
        status,
        explain,
        redrive,
        tail,
        relay,
        replay,
        simulate,
        plan,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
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
