"""SASL OAUTHBEARER."""

import ssl

from connectors.kafka.endpoint import Login, OAuth
from connectors.oauth import Tokens


class SaslTokens(Tokens):
    def __init__(self, login: Login, oauth: OAuth, tls: ssl.SSLContext | None) -> None:
        form = [("scope", " ".join(oauth.scopes))] if oauth.scopes else []
        super().__init__(oauth.url, str(oauth.address), (login.username, login.password), form, tls)
        self._extensions = oauth.extensions

    async def greeting(self) -> bytes:
        """The client's first message, as RFC 7628 has it."""
        pairs = (("auth", await self.bearer()), *self._extensions)
        return ("n,,\x01" + "".join(f"{name}={value}\x01" for name, value in pairs) + "\x01").encode()
