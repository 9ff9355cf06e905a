"""A stand-in for STS and Microsoft Entra, from their documentation. The API server reviews each token."""

import base64
import hashlib
import hmac
import re
import secrets
import time
from contextlib import asynccontextmanager

import orjson
from aiohttp import web
from aiohttp.test_utils import RawTestServer

TENANT = "11111111-2222-3333-4444-555555555555"


def signature(secret, scope, time_text, canonical_request):
    """AWS's version 4."""
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = f"AWS4-HMAC-SHA256\n{time_text}\n{scope}\n{hashlib.sha256(canonical_request.encode()).hexdigest()}"
    return hmac.digest(key, text.encode(), "sha256").hex()


def signer_of(request, body, secrets_by_id):
    """The id of the key that has signed this POST as it arrived, or None."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, given = re.fullmatch(pattern, request.headers["Authorization"]).groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = f"POST\n{request.path}\n\n{headers}\n{names}\n{hashlib.sha256(body).hexdigest()}"
    wanted = signature(secrets_by_id.get(key_id, ""), scope, request.headers["X-Amz-Date"], canonical)
    return key_id if given == wanted and "host" in names else None


class TokenService:
    url: str

    def __init__(self, api):
        self._api = api
        self.trusts = {}  # by role or client id: a ServiceAccount's user name, or a role and its external id
        self.secrets, self.roles = {}, {}  # by the id of each key that was issued
        self.granted = []

    def role_of(self, request, body):
        key_id = signer_of(request, body, self.secrets)
        return (
            self.roles[key_id]
            if key_id and request.headers["X-Amz-Security-Token"] == f"t/{key_id}="
            else None
        )

    async def _user(self, token, audience):
        review = {"spec": {"token": token, "audiences": [audience]}}
        status = (await self._api.post("/apis/authentication.k8s.io/v1/tokenreviews", review))["status"]
        return status.get("authenticated") and status["user"]["username"]

    async def answer(self, request):
        body, form = await request.read(), await request.post()
        if request.path == f"/{TENANT}/oauth2/v2.0/token":
            return await self._entra(form)
        if form["Action"] == "AssumeRole":
            caller = (self.role_of(request, body), form.get("ExternalId"))
        else:
            assert form["Action"] == "AssumeRoleWithWebIdentity" and "Authorization" not in request.headers
            caller = await self._user(form["WebIdentityToken"], "sts.amazonaws.com")
        if self.trusts.get(form["RoleArn"], "nobody") != caller:
            return web.Response(
                status=403, text="<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
            )
        key_id = f"ASIA{secrets.token_hex(6)}"
        self.secrets[key_id], self.roles[key_id] = f"{secrets.token_hex(8)}+/", form["RoleArn"]
        self.granted.append(form["RoleArn"])
        fields = {
            "AccessKeyId": key_id,
            "SecretAccessKey": self.secrets[key_id],
            "SessionToken": f"t/{key_id}=",
        }
        return web.Response(text="".join(f"<{name}>{value}</{name}>" for name, value in fields.items()))

    async def _entra(self, form):
        user = await self._user(form["client_assertion"], "api://AzureADTokenExchange")
        if self.trusts.get(form["client_id"], "nobody") != user:
            return web.json_response({"error_description": "AADSTS700213: no match"}, status=401)
        self.granted.append(form["client_id"])
        now, audience = int(time.time()), form["scope"].removesuffix("/.default")
        claims = {"aud": audience, "iss": f"https://sts.windows.net/{TENANT}/", "iat": now - 60}
        parts = ({"alg": "none", "typ": "JWT"}, claims | {"nbf": now - 60, "exp": now + 3600})
        token = "".join(
            f"{base64.urlsafe_b64encode(orjson.dumps(each)).decode().rstrip('=')}." for each in parts
        )
        return web.json_response({"access_token": token, "expires_in": 3600})


@asynccontextmanager
async def token_service(api):
    service = TokenService(api)
    async with RawTestServer(service.answer) as server:
        service.url = str(server.make_url(""))
        yield service
