"""The objects that are judged together, their references to each other, and what is found wrong with each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import chain
from typing import Any

from jobtide.connectors.kubernetes.references import quoted
from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.pipeline.specs.reading import Examined
from jobtide.pipeline.specs.trigger import AuthenticationRef
from jobtide.tools.manifests.documents import Document

_Reference = tuple[str, object, Path]  # kind, name, and where it is made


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


class Subject:
    def __init__(self, document: Document) -> None:
        self.document, self.findings = document, Findings(document)
        self.value = document.value  # once it has been judged, as its author meant it
        self.group = str(self.value.get("apiVersion")).rpartition("/")[0]
        self.kind = str(self.value.get("kind") or "")
        self.name = self._text("name")
        self.namespace = self._text("namespace")  # empty where kubectl is left to choose
        self.is_judged = False
        self.examined: Examined | None = None  # of a ScaledJob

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


class Review:
    def __init__(self, documents: list[Document]) -> None:
        self.subjects = [Subject(each) for each in documents]
        self._named: dict[tuple[str, str, str | None], list[Subject]] = defaultdict(list)  # None: anywhere
        for subject in self.subjects:
            for namespace in (subject.namespace, None):
                self._named[subject.kind, subject.name, namespace].append(subject)

    def find(self, kind: str, name: str, asker: Subject) -> Subject | None:
        """In the asker's file or else, if there is no doubt which is meant, in another."""
        here = self._named[kind, name, None if kind.startswith("Cluster") else asker.namespace]
        perhaps_here = self._named[kind, name, "" if asker.namespace else None]
        likeliest = chain(reversed(here), reversed(perhaps_here))
        beside = (each for each in likeliest if each.document.file == asker.document.file)
        return next(beside, here[0] if len(here) == 1 else None)


def mapping(value: object) -> dict[str, Any]:
    """For looking into what may have any shape. Its being wrong is reported elsewhere."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[tuple[int, dict[str, Any]]]:
    items = value if isinstance(value, list) else ()
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def warn_of_missing_sources(subject: Subject, review: Review, holder: dict[str, Any], path: Path) -> None:
    """`holder` is a trigger, or an authentication object's spec."""
    references = (
        (kind, ref.get("name"), (*path, key, index, "name"))
        for kind, key in (("Secret", "secretTargetRef"), ("ConfigMap", "configMapTargetRef"))
        for index, ref in mappings(holder.get(key))
    )
    _warn(subject, review, references)


def warn_of_missing_variables(subject: Subject, review: Review, pod: dict[str, Any], path: Path) -> None:
    _warn(subject, review, _environment(pod, path))


def warn_of_missing_authentication(
    subject: Subject, review: Review, ref: AuthenticationRef, path: Path
) -> None:
    _warn(subject, review, iter([(ref.kind, ref.name, path)]))
    found = review.find(ref.kind, ref.name, subject)
    if ref.kind == "ClusterTriggerAuthentication":
        subject.findings.warn(path, "this kind is read only under jobtide run --cluster-secrets NAMESPACE")
    elif found and found.namespace != subject.namespace:
        message = "only one of the two objects names a namespace; apply both to the same one"
        subject.findings.warn(path, message)


def _environment(pod: dict[str, Any], path: Path) -> Iterator[_Reference]:
    for group in ("initContainers", "containers"):
        for number, container in mappings(pod.get(group)):
            for index, source in mappings(container.get("envFrom")):
                yield from _required(source, "Ref", (*path, group, number, "envFrom", index))
            for index, variable in mappings(container.get("env")):
                source = mapping(variable.get("valueFrom"))
                yield from _required(source, "KeyRef", (*path, group, number, "env", index, "valueFrom"))


def _required(source: dict[str, Any], suffix: str, path: Path) -> Iterator[_Reference]:
    for kind, key in (("Secret", f"secret{suffix}"), ("ConfigMap", f"configMap{suffix}")):
        if (ref := mapping(source.get(key))) and not ref.get("optional"):
            yield kind, ref.get("name"), (*path, key, "name")


def _warn(subject: Subject, review: Review, references: Iterator[_Reference]) -> None:
    told = set()
    for kind, name, path in references:
        if isinstance(name, str) and (kind, name) not in told and not review.find(kind, name, subject):
            told.add((kind, name))
            subject.findings.warn(path, f"{kind} {quoted(name)} isn't in the file; make sure that it exists")
