"""Where the API server is and how to log in, from a kubeconfig or the pod's service account."""

import asyncio
import base64
import logging
import os
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import orjson
import yaml
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.config.config_exception import ConfigException
from kubernetes_asyncio.config.incluster_config import (
    SERVICE_HOST_ENV_NAME,
    SERVICE_TOKEN_FILENAME,
    load_incluster_config,
)
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
from yarl import URL

from jobtide.connectors.kubernetes.errors import shorten
from jobtide.pipeline.records.problem import ProblemError

REFRESH_PERIOD_S = 60.0
RELOAD_PAUSE_S = 1.0  # so that a revoked token doesn't start a login plugin for every request
LOAD_TIMEOUT_S = 60.0
_POD_NAMESPACE = Path(SERVICE_TOKEN_FILENAME).with_name("namespace")

log = logging.getLogger(__name__)
# The library's messages can quote a kubeconfig's whole user entry, token and all.
logging.getLogger("kubernetes_asyncio.config.kube_config").disabled = True


@dataclass(frozen=True, slots=True)
class Access:
    """All that a request needs."""

    server: str
    server_name: str | None
    proxy: str | None = field(repr=False)
    authorization: str = field(repr=False)
    tls: ssl.SSLContext
    tls_inputs: tuple[object, ...] = field(repr=False)


class Credentials:
    """Keeps an `Access` fresh, without making a request wait for that."""

    _access: Access

    def __init__(self, paths: str) -> None:
        """Of the kubeconfig files. With none, it reads the service account."""
        self._paths = paths
        self._context: str | None = None
        self._loader: KubeConfigLoader | None = None
        self._loaded_at, self._reloaded_at = time.monotonic(), float("-inf")
        self._renewal: asyncio.Task[None] | None = None
        self._failure = ""

    @classmethod
    async def load(cls, kubeconfig: str | Path | None) -> Self:
        credentials = cls(_find_kubeconfig(kubeconfig))
        await credentials._log_in(previous=None, afresh=True)
        return credentials

    @property
    def namespace(self) -> str:
        if self._loader is None:
            return _pod_namespace(self._access)
        return str((self._loader.current_context or {})["context"].get("namespace") or "default")

    def current(self) -> Access:
        if time.monotonic() - self._loaded_at > REFRESH_PERIOD_S and self._renewal is None:
            self._renewal = asyncio.create_task(self._renew(afresh=False))
        return self._access

    async def replace(self, rejected: Access) -> Access | None:
        """After a 401: other credentials than these, if reading everything again gives any."""
        if self._renewal is not None:
            await asyncio.shield(self._renewal)
        if self._access == rejected:
            if self._renewal is None and time.monotonic() - self._reloaded_at >= RELOAD_PAUSE_S:
                self._renewal = asyncio.create_task(self._renew(afresh=True))
            if self._renewal is not None:
                await asyncio.shield(self._renewal)
        return None if self._access == rejected else self._access

    async def aclose(self) -> None:
        if self._renewal is not None:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])

    async def _renew(self, *, afresh: bool) -> None:
        try:
            await self._log_in(self._access, afresh=afresh)
            self._failure = ""
        except ProblemError as error:
            if str(error) != self._failure:
                log.warning("Keeping the old Kubernetes credentials: %s", error)
            self._failure = str(error)
        finally:
            self._renewal = None
            self._loaded_at = time.monotonic()
            if afresh:
                self._reloaded_at = self._loaded_at

    async def _log_in(self, previous: Access | None, *, afresh: bool) -> None:
        configuration = Configuration()
        try:
            async with asyncio.timeout(LOAD_TIMEOUT_S):
                if not self._paths:
                    load_incluster_config(configuration, try_refresh_token=False)
                else:
                    # A loader that is kept reuses a plugin's token until shortly before it expires.
                    if afresh or self._loader is None:
                        self._loader = self._read_kubeconfig()
                    await self._loader.load_and_set(configuration)
            self._access = _access(configuration, previous)
        except Exception as error:  # The library lets any kind out of a malformed file.
            where, fix = (
                (self._paths, "check that kubectl works with it")
                if self._paths
                else ("the pod's service account", "set automountServiceAccountToken: true")
            )
            raise ProblemError("BadCredentials", f"{where}: {_cause(error)}; {fix}") from None

    def _read_kubeconfig(self) -> KubeConfigLoader:
        merger = KubeConfigMerger(self._paths)
        # Chosen once, so that `kubectl config use-context` never moves a running controller. Of several
        # files kubectl believes the first, and the library would believe the last.
        contexts = (config.get("current-context") for config in merger.config_files.values())
        self._context = self._context or next(filter(None, contexts), None)
        if self._context is None:
            raise ConfigException("it has no current-context")
        return KubeConfigLoader(merger.config, active_context=self._context, config_base_path=None)


def _pod_namespace(access: Access) -> str:
    """A token that is projected by hand often comes without the file, but names its account itself."""
    with suppress(OSError):
        return _POD_NAMESPACE.read_text().strip()
    with suppress(ValueError, LookupError):
        claims = orjson.loads(base64.urlsafe_b64decode(access.authorization.split(".")[1] + "=="))
        return str(claims["kubernetes.io"]["namespace"])
    raise ProblemError("NoNamespace", f"{_POD_NAMESPACE}: no such file; mount the pod's namespace there")


def _find_kubeconfig(given: str | Path | None) -> str:
    """Empty for the service account."""
    named = str(given or os.environ.get("KUBECONFIG", ""))
    paths = named or "~/.kube/config"
    with suppress(OSError, RuntimeError):  # A container's user may have no home, or may not enter it.
        if any(path and Path(path).expanduser().exists() for path in paths.split(os.pathsep)):
            return paths
    if not named and SERVICE_HOST_ENV_NAME in os.environ:
        return ""
    raise ProblemError(
        "NoCredentials", f"{paths}: no such file; set KUBECONFIG to a kubeconfig, or run jobtide in a pod"
    )


def _access(configuration: Configuration, previous: Access | None) -> Access:
    url = URL(configuration.host or "")
    # Without a server in the file, the library goes to its own default.
    if url.scheme not in ("http", "https") or not url.host or configuration.host == Configuration().host:
        raise ConfigException("its cluster needs a server, such as https://HOST:6443")
    server = str(url.with_user(None)).rstrip("/")
    if previous and server != previous.server:
        raise ConfigException("it now names another server, which takes a restart")
    files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    tls_inputs = (configuration.verify_ssl, *(file and Path(file).read_bytes() for file in files))
    return Access(
        server=server,
        server_name=configuration.tls_server_name,
        proxy=configuration.proxy,
        authorization=" ".join(configuration.api_key.get("BearerToken", "").split()),
        # Connections are pooled by context, so a new one costs new handshakes.
        tls=previous.tls if previous and previous.tls_inputs == tls_inputs else _tls(configuration),
        tls_inputs=tls_inputs,
    )


def _tls(configuration: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Python 3.13 turned this on. Older cluster authorities fail it, and kubectl accepts them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _cause(error: Exception) -> str:
    """What went wrong, without quoting the file."""
    match error:
        case ConfigException() if "Expected" in str(error):
            return str(error).partition(" in ")[0]
        case ConfigException() if "malformed request" in str(error):
            return "its exec entry is malformed"
        case ConfigException():
            return shorten(str(error)).rstrip(".")
        case yaml.MarkedYAMLError(problem_mark=mark) if mark:
            return f"not valid YAML at line {mark.line + 1}"
        case TimeoutError():
            return f"logging in took more than {LOAD_TIMEOUT_S:g} s"
        case ssl.SSLError():
            return "a certificate or key is not valid PEM"
        case OSError(filename=str(filename)):
            return f"{filename}: {error.strerror}"
        case _:
            return "not a valid kubeconfig"
