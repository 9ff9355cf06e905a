"""The objects being judged, served to the code that otherwise reads them from the API server."""

import base64
from typing import Any
from urllib.parse import unquote

from jobtide.connectors.identity import IdentityRules
from jobtide.connectors.kubernetes.identities import CONVENTIONS
from jobtide.tools.validation.review import Review, Subject, mapping

UNKNOWN = "\0unknown\0"  # in a value that only the cluster has
ELSEWHERE = "not-in-the-file"  # the name of a Secret, or a namespace, with such values
# An administrator is taken to allow whatever can be allowed.
ANY_RULES = IdentityRules(
    ("*",),
    azure_tenant_id=ELSEWHERE,
    environment={
        name: ELSEWHERE for each in CONVENTIONS.values() for name in (each.role_variable, each.token_variable)
    },
)
_KINDS = {
    "serviceaccounts": "ServiceAccount",
    "secrets": "Secret",
    "configmaps": "ConfigMap",
    "triggerauthentications": "TriggerAuthentication",
    "clustertriggerauthentications": "ClusterTriggerAuthentication",
}


class _AnyKey(dict[str, str]):
    def __init__(self, value: str) -> None:
        super().__init__({"": value})

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> str:
        return self[""]


class FileCluster:
    """An object that isn't in the files is taken to exist, and to give every value that is asked of it."""

    def __init__(self, review: Review, asker: Subject, parameters: list[str]) -> None:
        self._review, self._asker, self._parameters = review, asker, parameters

    async def get(self, path: str) -> dict[str, Any]:
        *_, namespace, plural, name = path.split("/")
        kind = _KINDS[plural]
        found = None if namespace == ELSEWHERE else self._review.find(kind, unquote(name), self._asker)
        if found and (found.findings.has_errors or "sops" in found.value):  # SOPS has encrypted its values
            found = None
        if kind == "ServiceAccount":
            any_role = {each.role_annotation: ELSEWHERE for each in CONVENTIONS.values()}
            return {
                "metadata": {"annotations": mapping(found.metadata.get("annotations")) if found else any_role}
            }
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
