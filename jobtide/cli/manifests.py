"""`validate`, `migrate` and `crds`. None touches a cluster or a broker."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from jobtide.cli.values import note, uncollected
from jobtide.errors import InputError, RunError

if TYPE_CHECKING:
    from jobtide.tools.validation.subject import Subject

_files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True)


@click.command()
@_files_argument
@uncollected()
def validate(files: tuple[str, ...]) -> int:
    """Check jobtide's manifests and KEDA's, offline. - is standard input.

    Other kinds are skipped. Warnings leave the exit status 0; it is 1 after an error, and 2 if a file
    can't be read.
    """
    from jobtide.tools.validation.kinds import KINDS

    subjects, exit_code = _judge(files)
    exit_code = max(exit_code, _tell(subjects))
    kinds: dict[str, Counter[str]] = {}
    for subject in subjects:
        kinds.setdefault(subject.document.file, Counter())[subject.kind if subject.kind in KINDS else ""] += 1
    wrong = {subject.document.file for subject in subjects if subject.wrong}
    for file, counts in kinds.items():
        if file not in wrong:
            judged = ", ".join(f"{count} {kind}" for kind, count in counts.items() if kind)
            skipped = f"; {counts['']} of other kinds skipped" if counts[""] else ""
            click.echo(f"{file}: {f'valid: {judged}' if judged else 'nothing to check'}{skipped}")
    return exit_code


@click.command()
@_files_argument
@uncollected()
def migrate(files: tuple[str, ...]) -> int:
    """Print KEDA's ScaledJobs as jobtide's, with the files' other objects. - is standard input.

    What will behave differently, and how to delete the old objects, goes to standard error. An object
    with an error is printed unchanged, and the exit status is 1.
    """
    from jobtide.tools.manifests.dialect import dump_objects
    from jobtide.tools.migration import advice, migratable, migrate_objects

    subjects, exit_code = _judge(files)
    if exit_code:  # Without a file's objects, the output would delete them under GitOps.
        return max(exit_code, _tell(subjects))
    objects = migrate_objects(subjects)
    exit_code = _tell(subjects)
    click.echo(dump_objects(objects), nl=False)
    if old := migratable(subjects):
        click.echo(advice(old), err=True)
    elif not exit_code:
        note("nothing to migrate: there is no ScaledJob of keda.sh, so the objects are as they were")
    for subject in subjects:
        if subject.wrong:
            name = "/".join(filter(None, (subject.namespace, subject.name)))
            title = f"{subject.kind or 'a document'} {name}"
            note(f"not migrated, for its errors above, and printed unchanged: {title}")
    return exit_code


def _judge(files: tuple[str, ...]) -> tuple[list["Subject"], int]:
    """A file that can't be read doesn't keep the others from being judged."""
    import asyncio

    from jobtide.tools.validation.kinds import judge, read_file

    documents, exit_code = [], 0
    for path in dict.fromkeys(files):
        try:
            documents += read_file(path)
        except InputError as error:
            note(str(error))
            exit_code = error.exit_code
    if not documents and not exit_code:
        raise InputError(f"{', '.join(files)}: empty; give a file of manifests")
    return asyncio.run(judge(documents)), exit_code


def _tell(subjects: list["Subject"]) -> int:
    for subject in subjects:
        for line in subject.lines():
            click.echo(line, err=True)
    return RunError.exit_code if any(subject.wrong for subject in subjects) else 0


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    import yaml

    from jobtide.connectors.trigger_types import TRIGGER_TYPES
    from jobtide.pipeline.specs.crd import crds as definitions

    click.echo(yaml.safe_dump_all(definitions(TRIGGER_TYPES), sort_keys=False, explicit_start=True), nl=False)
