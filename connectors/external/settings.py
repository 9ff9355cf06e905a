"""The declarations of `external` and `external-push`."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import ConfigDict, Field

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import Tls, invalid, or_invalid, trimmed
from jobtide.connectors.numbers import NumberType, name_of
from jobtide.connectors.queues import Context, Queue
from jobtide.pipeline.specs.trigger import Source

_FROM_ENV = "FromEnv"


class ExternalSettings(NumberType):
    """What a gRPC scaler says. The scaler names the target, so the number is counted in Jobs."""

    model_config = ConfigDict(extra="allow")

    LIBRARIES, EXTRA = ("grpclib", "google.protobuf"), "jobtide[grpc]"
    PUSHES: ClassVar[bool] = False
    PARAMETERS: ClassVar[dict[str, Source]] = {
        "scalerAddress": Source.METADATA,
        **dict.fromkeys(("caCert", "tlsClientCert", "tlsClientKey"), Source.REFERENCE),
    }
    REQUIRED = ("scalerAddress",)

    enable_tls: bool = Field(False, alias="enableTLS")
    unsafe_ssl: bool = False

    @property
    def _keys(self) -> dict[str, str]:
        return self.model_extra or {}

    @property
    def parameter_sources(self) -> Mapping[str, Source]:
        from_env = (key.removesuffix(_FROM_ENV) for key in self._keys if key.endswith(_FROM_ENV))
        return dict.fromkeys(from_env, Source.ENVIRONMENT) | self.PARAMETERS

    @property
    def queue(self) -> str:
        return name_of(self._keys.get("scalerAddress", "external"))

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.external.scaler import ScalerQueue

        return ScalerQueue(self, context)

    def scaler_metadata(self, parameters: Mapping[str, str]) -> dict[str, str]:
        """As from KEDA, a variable's value goes under the key that names it."""
        return {
            key: parameters.get(key.removesuffix(_FROM_ENV), "") if key.endswith(_FROM_ENV) else value
            for key, value in self._keys.items()
        }

    def locate(self, parameters: Mapping[str, str]) -> tuple[Address, Tls | None]:
        given = trimmed(parameters)
        with or_invalid("scalerAddress must be HOST:PORT"):
            address = Address.parse(given.get("scalerAddress", "").removeprefix("dns:///"), 443)
        ca, cert, key = (given.get(name, "") for name in ("caCert", "tlsClientCert", "tlsClientKey"))
        if bool(cert) != bool(key):
            raise invalid("tlsClientCert and tlsClientKey go together: give both or neither")
        if "tlsCertFile" in self._keys:
            raise invalid("tlsCertFile names a file of the controller's: use the parameter caCert")
        return address, Tls(not self.unsafe_ssl, ca, cert, key) if self.enable_tls or ca or cert else None


class ExternalPushSettings(ExternalSettings):
    """The same, from a scaler that also says when to ask."""

    PUSHES = True


TYPES = {"external": ExternalSettings, "external-push": ExternalPushSettings}
