"""The errors and warnings of one object, and how they are printed."""

from collections.abc import Iterable
from difflib import get_close_matches

from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.tools.manifests.documents import Document


class Findings:
    """Several checks may stumble over one mistake, so a field that has an error gets nothing more."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._errors: dict[Fault, None] = {}
        self._warnings: dict[Fault, None] = {}
        self._wrong: set[Path] = set()

    @property
    def has_errors(self) -> bool:
        return bool(self._errors)

    def error(self, path: Path, message: str) -> None:
        self.errors([Fault(path, message)])

    def errors(self, faults: Iterable[Fault]) -> None:
        """Those of one check, which may well find two things wrong with a field."""
        fresh = [fault for fault in faults if not self.is_wrong(fault.path)]
        self._errors |= dict.fromkeys(fresh)
        self._wrong.update(fault.path for fault in fresh)

    def warn(self, path: Path, message: str) -> None:
        self._warnings[Fault(path, message)] = None

    def is_wrong(self, path: Path) -> bool:
        return path in self._wrong

    def lines(self) -> list[str]:
        """In the order of the file, and in the form that editors and CI systems link."""
        found = [("error", fault) for fault in self._errors]
        found += [("warning", fault) for fault in self._warnings if not self.is_wrong(fault.path)]
        found.sort(key=lambda each: self.document.line(each[1].path))
        return [
            _printable(f"{self.document.file}:{self.document.line(fault.path)}: {severity}: {fault}")
            for severity, fault in found
        ]


def _printable(line: str) -> str:
    return line if line.isprintable() else line.encode("unicode_escape").decode()


def respelling(word: str, known: Iterable[str]) -> str:
    """The fix for a word that is none of the known ones, if it is close to one."""
    by_lower_case = {each.lower(): each for each in known}
    nearest = get_close_matches(word.lower()[:100], by_lower_case, n=1, cutoff=0.8)
    return f"did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
