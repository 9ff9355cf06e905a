"""The `azure-queue` trigger's declaration. No error repeats a value, since it may hold a key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from jobtide.connectors.hosts import Address, parse_base_url
from jobtide.connectors.identity import Identity, identity_of
from jobtide.connectors.keys import Login, invalid, or_invalid
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.queues import Context, Queue, ServerType, from_field
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence, Source

# By cloud: the end of its queues' host names, and where its tokens come from.
_CLOUDS = {
    "azurepubliccloud": ("queue.core.windows.net", "https://login.microsoftonline.com"),
    "azureusgovernmentcloud": ("queue.core.usgovcloudapi.net", "https://login.microsoftonline.us"),
    "azurechinacloud": ("queue.core.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
}
_ACCOUNT = r"[a-z0-9]{3,24}"
_BASE64 = r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)"


@dataclass(frozen=True, slots=True)
class Federation:
    identity: Identity
    token_url: str
    client_id: str


@dataclass(frozen=True, slots=True)
class Account:
    url: str
    address: Address
    login: Login | Federation | str = field(repr=False)  # a shared key, an identity, or an access signature


def check_queue_name(name: str) -> str:
    if not re.fullmatch(r"(?=.{3,63}\Z)[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError("must be a queue's name: 3 to 63 lower-case letters, digits and single dashes")
    return name


def _check_cloud(name: str) -> str:
    if name.lower() not in (*_CLOUDS, "private"):
        raise ValueError("must be AzurePublicCloud, AzureUSGovernmentCloud, AzureChinaCloud or Private")
    return name.lower()


class AzureQueueSettings(ServerType):
    """The messages of an Azure Storage queue."""

    EVIDENCE = Evidence.IN_FLIGHT
    DISPATCHES = True
    CLOUD = "azure"
    LIBRARIES, EXTRA = ("azure.storage.queue",), "jobtide[azure]"
    PARAMETERS: ClassVar[dict[str, Source]] = {"connection": Source.REFERENCE | Source.ENVIRONMENT}
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {"connection": ("AccountName=unknown;AccountKey=AAAA",)}

    queue_name: Annotated[str, AfterValidator(check_queue_name)]
    queue_length: int = Field(5, gt=0, le=INT32_MAX)
    activation_queue_length: int = Field(0, ge=0, le=2**63 - 1)
    queue_length_strategy: Annotated[Literal["all", "visibleonly"], BeforeValidator(str.lower)] = "all"
    account_name: str = ""
    cloud: Annotated[str, AfterValidator(_check_cloud)] = "azurepubliccloud"
    endpoint_suffix: str = ""

    queue: ClassVar = from_field("queue_name")
    target: ClassVar = from_field("queue_length", float)
    activation: ClassVar = from_field("activation_queue_length", float)

    @property
    def counts_unacked(self) -> bool:
        return self.queue_length_strategy == "all"

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.azure_queue.queue import AzureQueue

        return AzureQueue(context, self.locate(context.parameters), self.queue_name)

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.azure_queue.queue import AzureMailbox

        return AzureMailbox(context, self.locate(context.parameters), self.queue_name)

    def default_dead_letter(self, queue: str) -> str:
        return f"{queue}-dead-letter"

    def check_dead_letter(self, name: str) -> None:
        check_queue_name(name)

    def locate(self, parameters: Mapping[str, str]) -> Account:
        if identity := identity_of(parameters):
            return self._federated(identity)
        if not parameters.get("connection"):
            raise invalid("connection is required, or connectionFromEnv, unless there is a podIdentity")
        return _parse_connection(parameters["connection"])

    def _federated(self, identity: Identity) -> Account:
        if not re.fullmatch(_ACCOUNT, self.account_name):
            raise invalid("accountName must be the storage account's name, since there is a podIdentity")
        suffix, authority = _CLOUDS.get(self.cloud, (self.endpoint_suffix, _CLOUDS["azurepubliccloud"][1]))
        if self.cloud not in _CLOUDS and identity.is_controllers:
            raise invalid(
                "cloud must not be Private with the controller's identity, whose token it would get"
            )
        with or_invalid("endpointSuffix must be the end of a host name, such as queue.example.com"):
            url, address = parse_base_url(f"https://{self.account_name}.{suffix or '.'}")
        tenant = identity.asked.identity_tenant_id or identity.tenant
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", tenant):
            raise invalid(
                "podIdentity needs a tenant's id: in identityTenantId, in the ServiceAccount's annotation"
                " azure.workload.identity/tenant-id, or from jobtide run --azure-tenant-id"
            )
        token_url = f"{identity.service_url or authority}/{tenant}/oauth2/v2.0/token"
        return Account(
            url, address, Federation(identity, token_url, identity.asked.identity_id or identity.role)
        )


def _parse_connection(text: str) -> Account:
    """The SDK's own parser also takes secondary hosts, and a switch for the controller's loopback."""
    pairs = (item.partition("=") for item in text.split(";"))
    given = {key.strip().lower(): value.strip() for key, _, value in pairs}
    name, key = given.get("accountname", ""), given.get("accountkey", "")
    login: Login | str = given.get("sharedaccesssignature", "")
    if re.fullmatch(_ACCOUNT, name) and re.fullmatch(_BASE64, key):
        login = Login(name, key)
    elif not login:
        raise invalid(
            "connection must be a connection string, with AccountName and AccountKey or SharedAccessSignature"
        )
    scheme, suffix = given.get("defaultendpointsprotocol", "https"), given.get("endpointsuffix")
    usual = f"{scheme}://{name}.queue.{suffix or 'core.windows.net'}"
    with or_invalid("connection must have AccountName, or an http(s):// URL as QueueEndpoint"):
        return Account(*parse_base_url(given.get("queueendpoint") or usual), login)


TYPES = {"azure-queue": AzureQueueSettings}
