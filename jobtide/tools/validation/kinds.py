"""The kinds that are judged, and what is asked of every object."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache

from pydantic import ValidationError

from jobtide.errors import InputError
from jobtide.pipeline.specs.crd import Schema, schema_of
from jobtide.pipeline.specs.faults import faults_of
from jobtide.pipeline.specs.groups import GROUP, KEDA_GROUP, VERSION
from jobtide.pipeline.specs.scale_down_policy import PLUGINS_BY_NAME, POLICY_SPEC, read_policy_spec
from jobtide.pipeline.specs.trigger import UNSERVED_PROVIDERS, AuthenticationSpec, unserved_providers
from jobtide.tools.manifests.documents import NO_MANIFEST, Document, load_documents
from jobtide.tools.validation import scaled_job
from jobtide.tools.validation.shape import Shape
from jobtide.tools.validation.subject import Index, Subject, respelling, sources_of

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAMES = (("name", rf"{_LABEL}(\.{_LABEL})*", 253), ("namespace", f"({_LABEL})?", 63))


@cache
def _authentication_schema() -> Schema:
    schema = schema_of(AuthenticationSpec)
    return schema | {"properties": schema["properties"] | {name: {} for name in UNSERVED_PROVIDERS}}


async def _check_authentication(subject: Subject) -> None:
    unserved = unserved_providers(subject.spec)
    served = {key: each for key, each in subject.spec.items() if key not in unserved}
    try:
        AuthenticationSpec.model_validate(served)
    except ValidationError as error:
        subject.errors(faults_of(error, ("spec",)))
    # No error, since it may serve only ScaledObjects. A ScaledJob that names it gets one.
    for provider in unserved:
        subject.warn(("spec", provider), "jobtide can't read this; for a ScaledJob, use secretTargetRef")
    subject.warn_of_missing(sources_of(subject.spec, ("spec",)))


async def _check_policy(subject: Subject) -> None:
    try:
        # As written: here an unknown key is an error, since a mistyped selector selects every node.
        spec = read_policy_spec(subject.document.value["spec"])
    except ValidationError as error:
        subject.errors(faults_of(error, ("spec",)))
        return
    for index, predicate in enumerate(spec["predicates"]):
        if not PLUGINS_BY_NAME[predicate["name"]]:
            message = "today's scheduler has no such check, so it is ignored; remove it"
            subject.warn(("spec", "predicates", index, "name"), message)


@dataclass(frozen=True, slots=True)
class _Kind:
    groups: tuple[str, ...]
    spec_schema: Callable[[], Schema]
    check: Callable[[Subject], Awaitable[None]]


_AUTHENTICATION = _Kind((KEDA_GROUP,), _authentication_schema, _check_authentication)
# In the order in which they are judged: what is referred to comes first.
KINDS = {
    "TriggerAuthentication": _AUTHENTICATION,
    "ClusterTriggerAuthentication": _AUTHENTICATION,
    "ScaledJob": _Kind((GROUP, KEDA_GROUP), scaled_job.spec_schema, scaled_job.check),
    "ScaleDownPolicy": _Kind((GROUP,), cache(lambda: schema_of(POLICY_SPEC)), _check_policy),
}


def read_file(path: str) -> list[Document]:
    documents = load_documents(path)
    if documents and not any(each.value.keys() & {"apiVersion", "kind"} for each in documents):
        raise InputError(f"{documents[0].file}: {NO_MANIFEST}")
    return documents


async def judge(documents: list[Document]) -> list[Subject]:
    """Nothing is waited for, but the code that resolves a trigger's parameters is that of `run`."""
    index: Index = defaultdict(list)
    subjects = [Subject(each, index) for each in documents]
    for name, kind in KINDS.items():
        for subject in subjects:
            if subject.kind == name:
                await _judge(subject, kind)
    for subject in subjects:
        if subject.kind not in KINDS:
            _check_skipped(subject)
    return subjects


async def _judge(subject: Subject, kind: _Kind) -> None:
    versions = [f"{group}/{VERSION}" for group in kind.groups]
    if subject.value.get("apiVersion") not in versions:
        subject.error(("apiVersion",), f"must be {' or '.join(versions)}")
    for key, pattern, length_max in _NAMES:
        text = getattr(subject, key)
        if len(text) > length_max or not re.fullmatch(pattern, text):
            rule = f"must be up to {length_max} lower-case letters, digits and hyphens"
            subject.error(("metadata", key), rule if text else "required; add it")
    shape = Shape(subject, kind.spec_schema())
    subject.value = shape.value
    if isinstance(subject.value.get("spec"), dict):
        await kind.check(subject)
    else:
        subject.error(("spec",), "required, as a mapping; check the indentation of what is under it")
    subject.errors(shape.faults)


def _check_skipped(subject: Subject) -> None:
    """A slip in `kind` must not make an object pass for somebody else's."""
    fix = respelling(subject.kind, KINDS)
    if not subject.kind:
        subject.error(("kind",), "required; add it, or remove this document")
    elif subject.group == GROUP:
        ours = ", ".join(name for name, kind in KINDS.items() if GROUP in kind.groups)
        subject.error(("kind",), f"must be one of: {ours}")
    elif subject.group == KEDA_GROUP and fix and subject.kind != "ScaledObject":
        subject.error(("kind",), f"KEDA has no such kind; {fix}")
