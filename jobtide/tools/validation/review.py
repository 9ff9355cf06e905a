"""The objects that are judged together, so that one can refer to another."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from jobtide.tools.manifests.documents import Document
from jobtide.tools.validation.findings import Findings


@dataclass(eq=False)
class Subject:
    findings: Findings
    value: dict[str, Any] = field(repr=False)  # once it has been judged, as its author meant it
    is_judged: bool = False

    @property
    def document(self) -> Document:
        return self.findings.document

    @property
    def group(self) -> str:
        return str(self.value.get("apiVersion")).rpartition("/")[0]

    @property
    def kind(self) -> str:
        return str(self.value.get("kind") or "")

    @property
    def metadata(self) -> dict[str, Any]:
        return mapping(self.value.get("metadata"))

    @property
    def name(self) -> str:
        return self._text("name")

    @property
    def namespace(self) -> str:
        """Empty where kubectl is left to choose."""
        return self._text("namespace")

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
        self.subjects = [Subject(Findings(each), each.value) for each in documents]
        self._by_name: dict[tuple[str, str], list[Subject]] = defaultdict(list)
        for subject in self.subjects:
            self._by_name[subject.kind, subject.name].append(subject)

    def find(self, kind: str, name: str, asker: Subject) -> Subject | None:
        """In the asker's file or else, if there is no doubt which is meant, in another."""
        named = self._by_name.get((kind, name), [])
        here = [each for each in named if each.namespace == asker.namespace or kind.startswith("Cluster")]
        perhaps_here = [each for each in named if not (each.namespace and asker.namespace)]
        beside = [each for each in perhaps_here + here if each.document.file == asker.document.file]
        return beside[-1] if beside else here[0] if len(here) == 1 else None


def mapping(value: object) -> dict[str, Any]:
    """For looking into what may have any shape. Its being wrong is reported elsewhere."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[tuple[int, dict[str, Any]]]:
    items = value if isinstance(value, list) else ()
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]
