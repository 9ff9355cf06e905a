"""Signing requests, with keys or with a role's credentials from STS.

Only botocore's signers are used. Its clients look for credentials and settings in the controller's
environment, files and metadata service, and read replies of any length.
"""

import base64
import re
from urllib.parse import urlencode

from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from jobtide.connectors.aws.keys import Access, Keys
from jobtide.connectors.http import HttpError, post_once
from jobtide.connectors.identity import Identity, Renewed
from jobtide.pipeline.records.problem import ProblemError

_SESSION_S = 3600  # which every role allows
_MSK_TOKEN_S = 900
_TIMEOUT_S = 3.0
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_ADVICE = {
    "AccessDenied": "its trust policy must name that subject",
    "InvalidIdentityToken": "the cluster's OIDC provider must be registered in IAM",
    "ValidationError": "the role must be an ARN",
}


class Signer:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._assumed = Renewed(self._assume)

    async def sign(self, service: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        """The headers of a POST."""
        return self._signed(await self._credentials(), service, url, headers, body)

    async def msk_token(self) -> str:
        """What MSK takes as a bearer token: a signed URL, which it calls to learn who has signed it."""
        url = f"https://{self._access.host_of('kafka')}/"
        request = AWSRequest("GET", url, params={"Action": "kafka-cluster:Connect"})
        credentials = await self._credentials()
        SigV4QueryAuth(credentials, "kafka-cluster", self._access.region, _MSK_TOKEN_S).add_auth(request)
        return base64.urlsafe_b64encode(f"{request.url}&User-Agent=jobtide".encode()).decode().rstrip("=")

    async def _credentials(self) -> Credentials:
        if isinstance(keys := self._access.login, Keys):
            return Credentials(keys.id, keys.secret, keys.session_token or None)
        return await self._assumed.get()

    def _signed(
        self, keys: Credentials, service: str, url: str, headers: dict[str, str], body: bytes
    ) -> dict[str, str]:
        request = AWSRequest("POST", url, headers, body)
        SigV4Auth(keys, service, self._access.region).add_auth(request)
        return dict(request.headers)

    async def _assume(self) -> tuple[Credentials, float]:
        """As in KEDA, another role may trust the subject itself, or the subject's own role."""
        identity = self._access.login
        assert isinstance(identity, Identity)
        role, external_id = identity.asked.role_arn or identity.role, identity.asked.external_id
        by_token = {"Action": "AssumeRoleWithWebIdentity", "WebIdentityToken": await identity.token()}
        can_chain = identity.role not in ("", role)
        if not (can_chain and external_id):
            try:
                return await self._ask_sts(identity, role, by_token), _SESSION_S
            except ProblemError as error:
                if not can_chain or error.problem.reason != "IdentityRefused":
                    raise
        own = await self._ask_sts(identity, identity.role, by_token)
        by_role = {"Action": "AssumeRole"} | ({"ExternalId": external_id} if external_id else {})
        return await self._ask_sts(identity, role, by_role, own), _SESSION_S

    async def _ask_sts(
        self, identity: Identity, role: str, form: dict[str, str], keys: Credentials | None = None
    ) -> Credentials:
        url = identity.service_url or f"https://{self._access.host_of('sts')}/"
        common = {"Version": "2011-06-15", "RoleSessionName": "jobtide", "DurationSeconds": _SESSION_S}
        body = urlencode({**form, **common, "RoleArn": role}).encode()
        headers = self._signed(keys, "sts", url, _FORM, body) if keys else _FORM
        named = role if re.fullmatch(r"arn:[-\w]+:iam::\d+:role/[-\w+=,.@/]+", role) else "its role"
        failure = f"STS didn't give {identity.subject} {named}"
        try:
            reply = await post_once(url, body, _TIMEOUT_S, headers=headers, keeps_errors=True)
        except HttpError as error:
            if (code := _element(error.body, "Code")) in _ADVICE:
                raise ProblemError("IdentityRefused", f"{failure}: {code}; {_ADVICE[code]}") from None
            raise ProblemError("TokenRequestFailed", f"{failure}: {error}") from None
        values = [_element(reply, name) for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        if not all(values):
            raise ProblemError("TokenRequestFailed", f"{failure}: its answer holds no credentials")
        return Credentials(*values)


def _element(xml: bytes, name: str) -> str:
    """Those that are read hold nothing that XML escapes."""
    found = re.search(rb"<%b>\s*([\w+/=.-]+)\s*<" % name.encode(), xml)
    return found[1].decode() if found else ""
