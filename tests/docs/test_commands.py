"""The commands in the manual and in `--help` are ones that jobtide takes."""

import shlex
from itertools import groupby

import pytest

from jobtide.cli import jobtide as group
from tests.commands import ROOT, jobtide
from tests.docs.pages import PAGES, tokens

OFFLINE = ("validate", "plan", "replay", "crds")


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line.replace("$EVENTS", "amqp://rabbit/?exchange=events"), comments=True)
        for is_operator, run in groupby(words, lambda word: word in ("|", ">", "&", "&&")):
            program, *arguments = run
            if not is_operator and program.rpartition("/")[2] == "jobtide":
                yield arguments


IN_MANUAL = [
    each for page in PAGES for token in tokens(page) if token.info == "sh" for each in commands(token.content)
]


def test_each_is_understood():
    known = {name: group.get_command(None, name) for name in group.list_commands(None)}
    in_help = [each for command in known.values() for each in commands(command.epilog)]
    assert {name for name, *_ in in_help} == set(known)
    for name, *arguments in (*IN_MANUAL, *in_help):
        known[name].make_context(name, arguments)


@pytest.mark.parametrize(
    "arguments",
    [each for each in IN_MANUAL if each[0] in OFFLINE and "--policy" not in each and "examples/" in each[-1]],
    ids=" ".join,
)
def test_those_that_need_only_the_examples_run(arguments):
    result = jobtide(*(ROOT / each if each.startswith("examples/") else each for each in arguments))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_shell_completes_a_command():
    completed = jobtide(_JOBTIDE_COMPLETE="bash_complete", COMP_WORDS="jobtide red", COMP_CWORD="1")
    assert completed.stdout == "plain,redrive\n"
