"""An object that is judged: the others that it can refer to, and what is found wrong with it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import chain
from typing import Any

from jobtide.connectors.kubernetes.references import quoted
from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.pipeline.specs.reading import Examined
from jobtide.tools.manifests.documents import Document

SOURCES = {"Secret": "secret", "ConfigMap": "configMap"}  # how the keys begin that refer to each kind

Reference = tuple[str, object, Path]  # kind, name, and where it is made
Index = defaultdict[tuple[str, str, str | None], list["Subject"]]  # by kind, name and namespace; None for any


class Subject:
    """Several checks may stumble over one mistake, so a field that has an error gets nothing more."""

    def __init__(self, document: Document, index: Index) -> None:
        self.document, self._index = document, index
        self.value = document.value  # once it has been judged, as its author meant it
        self.group = str(self.value.get("apiVersion")).rpartition("/")[0]
        self.kind = str(self.value.get("kind") or "")
        self.name = self._text("name")
        self.namespace = self._text("namespace")  # empty where kubectl is left to choose
        self.examined: Examined | None = None  # of a ScaledJob
        self.wrong: set[Path] = set()
        self._found: dict[tuple[str, Fault], None] = {}  # each with its severity
        for namespace in (self.namespace, None):
            index[self.kind, self.name, namespace].append(self)

    @property
    def metadata(self) -> dict[str, Any]:
        return mapping(self.value.get("metadata"))

    @property
    def spec(self) -> dict[str, Any]:
        return mapping(self.value.get("spec"))

    def _text(self, key: str) -> str:
        value = self.metadata.get(key)
        if isinstance(value, int | float):
            return self.document.as_written(("metadata", key))
        return value if isinstance(value, str) else ""

    def find(self, kind: str, name: str) -> "Subject | None":
        """In this one's file or else, if there is no doubt which is meant, in another."""
        here = self._index[kind, name, None if kind.startswith("Cluster") else self.namespace]
        perhaps_here = self._index[kind, name, "" if self.namespace else None]
        likeliest = chain(reversed(here), reversed(perhaps_here))
        beside = (each for each in likeliest if each.document.file == self.document.file)
        return next(beside, here[0] if len(here) == 1 else None)

    def error(self, path: Path, message: str) -> None:
        self.errors([Fault(path, message)])

    def errors(self, faults: Iterable[Fault]) -> None:
        """Those of one check, which may well find two things wrong with a field."""
        for fault in [each for each in faults if each.path not in self.wrong]:
            self._found["error", fault] = None
            self.wrong.add(fault.path)

    def warn(self, path: Path, message: str) -> None:
        self._found["warning", Fault(path, message)] = None

    def warn_of_missing(self, references: Iterable[Reference]) -> None:
        told = set()
        for kind, name, path in references:
            if isinstance(name, str) and (kind, name) not in told and not self.find(kind, name):
                told.add((kind, name))
                self.warn(path, f"{kind} {quoted(name)} isn't in the file; make sure that it exists")

    def lines(self) -> Iterator[str]:
        """In the order of the file, and in the form that editors and CI systems link."""
        found = [(self.document.line(fault.path), severity, fault) for severity, fault in self._found]
        for number, severity, fault in sorted(found, key=lambda each: each[:2]):
            if severity == "error" or fault.path not in self.wrong:
                line = f"{self.document.file}:{number}: {severity}: {fault}"
                yield line if line.isprintable() else line.encode("unicode_escape").decode()


def respelling(word: str, known: Iterable[str]) -> str:
    """The fix for a word that is none of the known ones, if it is close to one."""
    by_lower_case = {each.lower(): each for each in known}
    nearest = get_close_matches(word.lower()[:100], by_lower_case, n=1, cutoff=0.8)
    return f"did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def mapping(value: object) -> dict[str, Any]:
    """For looking into what may have any shape. Its being wrong is reported elsewhere."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[tuple[int, dict[str, Any]]]:
    items = value if isinstance(value, list) else ()
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def sources_of(holder: dict[str, Any], path: Path) -> Iterator[Reference]:
    """`holder` is a trigger, or an authentication object's spec."""
    for kind, prefix in SOURCES.items():
        for index, ref in mappings(holder.get(key := f"{prefix}TargetRef")):
            yield kind, ref.get("name"), (*path, key, index, "name")
