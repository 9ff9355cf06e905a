"""A trigger's connection parameters, resolved and parsed as `run` does before it connects."""

import base64
import re
from collections.abc import Iterator
from itertools import product
from typing import Any
from urllib.parse import unquote

from jobtide.connectors.identity import Identity, IdentityRules, Parameters
from jobtide.connectors.kubernetes.parameters import CONVENTIONS, ParameterResolver
from jobtide.connectors.queues import TriggerType, declaration
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.faults import Fault, Path
from jobtide.pipeline.specs.groups import KEDA_GROUP
from jobtide.pipeline.specs.reading import Blueprint, Examined, TriggerBlueprint, has_container
from jobtide.pipeline.specs.trigger import Source, Trigger
from jobtide.tools.validation.subject import Subject, mapping

UNKNOWN = "\0unknown\0"  # in a value that only the cluster has
ELSEWHERE = "not-in-the-file"  # the name of a Secret, or a namespace, with such values
_ANY_CONTAINER = {"template": {"spec": {"containers": [{"envFrom": [{"secretRef": {"name": ELSEWHERE}}]}]}}}
# An administrator is taken to allow whatever can be allowed.
ANY_RULES = IdentityRules(
    ("*",),
    azure_tenant_id=ELSEWHERE,
    environment={
        name: ELSEWHERE for each in CONVENTIONS.values() for name in (each.role_variable, each.token_variable)
    },
)
_REFERRED = ("ServiceAccount", "Secret", "ConfigMap", "TriggerAuthentication", "ClusterTriggerAuthentication")
_KINDS = {f"{kind.lower()}s": kind for kind in _REFERRED}


async def check_connection(subject: Subject, examined: Examined, index: int) -> None:
    trigger, path = examined.triggers[index], ("spec", "triggers", index)
    # Where other keys are wrong, these are still worth checking.
    settings = declaration(examined.settings.get(index) or TRIGGER_TYPES[trigger.type].model_construct())
    try:
        settings.check_installed()
    except ProblemError as error:
        subject.error((*path, "type"), str(error))
    if not settings.parameter_sources:
        return
    try:
        parameters = await _resolve(subject, examined, TriggerBlueprint("", trigger, settings))
    except ProblemError as error:
        subject.errors(_locate_unresolved(error.problem, trigger, path))
        return
    if parameters.identity:
        _warn_of_identity(subject, parameters.identity, path)
    while problem := _problem(settings, parameters):
        name = problem.message.partition(" ")[0]
        subject.errors([_locate(name, problem.message, trigger, path)])
        if UNKNOWN in parameters.get(name, UNKNOWN):
            break
        parameters[name] = UNKNOWN  # to see what else is wrong


def _warn_of_identity(subject: Subject, identity: Identity, path: Path) -> None:
    asked = identity.asked
    is_default = "identity_owner" not in asked.model_fields_set and UNKNOWN not in asked.role_arn
    if identity.is_controllers:
        fix = "or drop identityOwner, and give podIdentity to use the Job's ServiceAccount"
        subject.warn(path, f"the controller's identity needs jobtide run --controller-identity; {fix}")
    elif subject.group == KEDA_GROUP and is_default:
        account = identity.subject.rpartition("/")[2]
        message = f"KEDA logs in as its operator, and jobtide as the Job's ServiceAccount, {account}"
        subject.warn(path, f"{message}; the cloud must trust that one")


async def _resolve(subject: Subject, examined: Examined, trigger: TriggerBlueprint) -> Parameters:
    spec = examined.spec
    if not has_container(spec):
        spec = spec.model_copy(update={"job_target_ref": _ANY_CONTAINER, "env_source_container_name": ""})
    record = ScaledJobRecord(subject.namespace or "default", subject.name, "")
    referable = trigger.settings.parameters_from(Source.REFERENCE)
    resolver = ParameterResolver(FileCluster(subject, referable), lambda: 0.0, ELSEWHERE, ANY_RULES)
    return await resolver.resolve(Blueprint(record, spec, (trigger,), {}, {}), trigger, max_age_s=1.0)


def _problem(settings: TriggerType, parameters: Parameters) -> Problem | None:
    """What is wrong whatever the unknown parameters turn out to be."""
    if any(UNKNOWN in parameters[name] and name not in settings.SAMPLES for name in settings.REQUIRED):
        return None
    problems = []
    for guess in _guesses(settings, parameters):
        try:
            settings.check(Parameters(guess, parameters.identity))
        except ProblemError as error:
            problems.append(error.problem)
        else:
            return None
    # A complaint about the guess itself says least.
    return min(problems, key=lambda each: UNKNOWN in parameters.get(each.message.partition(" ")[0], ""))


def _guesses(settings: TriggerType, parameters: dict[str, str]) -> Iterator[dict[str, str]]:
    known = {name: value for name, value in parameters.items() if UNKNOWN not in value}
    unknown = [name for name in parameters if name in settings.SAMPLES and name not in known]
    for values in product(*(settings.SAMPLES[name] for name in unknown)):
        samples = dict(zip(unknown, values, strict=True))
        yield samples | known
        yield {name: samples[name] for name in settings.REQUIRED if name in samples} | known


def _locate(name: str, message: str, trigger: Trigger, path: Path) -> Fault:
    """The parsers' messages start with the parameter that they are about."""
    if name in trigger.keys:
        declared = TRIGGER_TYPES[trigger.type]
        is_url = "://" in "".join(declared.SAMPLES.get(name, ()))
        may_be_variable = name in declared.parameters_from(Source.ENVIRONMENT)
        if is_url and may_be_variable and re.fullmatch(r"\w+", trigger.keys[name]):
            message += f"; it is a URL, and {name}FromEnv is what names a variable"
        return Fault(
            (*path, "metadata", name), message.removeprefix(f"{name} ") if " must " in message else message
        )
    for key, refs in trigger.references.items():
        for index, ref in enumerate(refs):
            if ref.parameter == name:
                return Fault((*path, key, index), message)
    if f"{name}FromEnv" in trigger.keys:
        return Fault((*path, "metadata", f"{name}FromEnv"), message)
    return Fault((*path, "authenticationRef") if trigger.authentication_ref else path, message)


def _locate_unresolved(problem: Problem, trigger: Trigger, path: Path) -> Iterator[Fault]:
    name = (message := problem.message).partition(" ")[0]
    naming = [key for key, text in trigger.keys.items() if key.endswith("FromEnv") and repr(text) in message]
    if problem.reason == "InvalidSpec":
        return  # the template's schema names each of these
    if name == "spec.envSourceContainerName:":
        message = message.removeprefix(f"{name} ")
        yield Fault(("spec", "envSourceContainerName"), f"{message}; name one of its containers")
    elif problem.reason == "ParameterEmpty":
        yield Fault((*path, "metadata", name), f"{message.removeprefix(f'{name} is ')}; give it a value")
    elif naming:
        yield Fault((*path, "metadata", naming[0]), f"{message}; name one that its env gives a value")
    else:
        yield _locate(name, message, trigger, path)


class _AnyKey(dict[str, str]):
    def __init__(self, value: str) -> None:
        super().__init__({"": value})

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> str:
        return self[""]


class FileCluster:
    """The objects being judged, served to the code that otherwise reads them from the API server.

    An object that isn't in the files is taken to exist, and to give every value that is asked of it.
    """

    def __init__(self, asker: Subject, parameters: tuple[str, ...]) -> None:
        self._asker, self._parameters = asker, parameters

    async def get(self, path: str) -> dict[str, Any]:
        *_, namespace, plural, name = path.split("/")
        kind = _KINDS[plural]
        found = None if namespace == ELSEWHERE else self._asker.find(kind, unquote(name))
        if found and (found.wrong or "sops" in found.value):  # SOPS has encrypted its values
            found = None
        if kind == "ServiceAccount":
            any_role = {each.role_annotation: ELSEWHERE for each in CONVENTIONS.values()}
            annotations = mapping(found.metadata.get("annotations")) if found else any_role
            return {"metadata": {"annotations": annotations}}
        if kind == "ConfigMap":
            return {"data": _texts(found, "data") if found else _AnyKey(UNKNOWN)}
        if kind == "Secret":
            if not found:
                return {"data": _AnyKey(_encode(UNKNOWN))}
            plain = {key: _encode(text) for key, text in _texts(found, "stringData").items()}
            return {"data": _texts(found, "data") | plain}
        refs = [{"parameter": each, "name": ELSEWHERE, "key": each} for each in self._parameters]
        return found.value if found else {"spec": {"secretTargetRef": refs}}

    async def urgently(self, method: str, path: str, body: object, timeout_s: float) -> dict[str, Any]:
        raise AssertionError("checking a trigger asks for no token")


def _texts(subject: Subject, section: str) -> dict[str, str]:
    return {
        key: "" if value is None else str(value) for key, value in mapping(subject.value.get(section)).items()
    }


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
