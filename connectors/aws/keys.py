"""KEDA's keys for AWS. No error repeats a value, since any of them may be a misplaced password."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from jobtide.connectors.identity import Identity, identity_of
from jobtide.connectors.keys import invalid, trimmed
from jobtide.pipeline.specs.trigger import PodIdentity, Source

LIBRARIES, EXTRA = ("botocore",), "jobtide[aws]"
PARAMETERS = {
    "awsRegion": Source.METADATA | Source.REFERENCE,
    "identityOwner": Source.METADATA,
    "awsAccessKeyID": Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT,
    "awsSecretAccessKey": Source.REFERENCE | Source.ENVIRONMENT,
    "awsSessionToken": Source.REFERENCE | Source.ENVIRONMENT,
    **dict.fromkeys(("awsAccessKeyId", "awsRoleArn"), Source.REFERENCE),
}
SAMPLES: dict[str, tuple[str, ...]] = {
    "awsRegion": ("us-east-1",),
    **dict.fromkeys(("awsAccessKeyID", "awsSecretAccessKey"), ("unknown",)),
}
# It becomes part of host names, where anything looser could name somebody's bucket.
REGION = r"[a-z]{2,4}(?:-[a-z]{2,16}){1,2}-[0-9]{1,2}"


@dataclass(frozen=True, slots=True)
class Keys:
    id: str = field(repr=False)
    secret: str = field(repr=False)
    session_token: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Access:
    region: str
    login: Keys | Identity

    def host_of(self, service: str) -> str:
        if not re.fullmatch(REGION, self.region):
            raise invalid("awsRegion must be a region, such as eu-west-1")
        domain = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}.get(self.region.partition("-")[0])
        return f"{service}.{self.region}.{domain or 'amazonaws.com'}"


def aws_identity(parameters: Mapping[str, str], asked: PodIdentity | None) -> PodIdentity | None:
    """KEDA's older keys, `identityOwner` and `awsRoleArn`, as a `podIdentity`."""
    if asked and asked.provider != "aws-eks":
        return asked
    if parameters.get("identityOwner") == "operator":
        return PodIdentity.model_validate({"provider": "aws", "identityOwner": "keda"})
    if role := parameters.get("awsRoleArn"):
        return (asked or PodIdentity.model_validate({"provider": "aws"})).model_copy(
            update={"role_arn": role}
        )
    return asked


def parse_access(parameters: Mapping[str, str], default_region: str = "") -> Access:
    given = trimmed(parameters)
    region = given.get("awsRegion", default_region)
    if not re.fullmatch(r"[\w-]{1,64}", region, re.ASCII):  # An emulator's may have any name.
        raise invalid("awsRegion must be a region, such as eu-west-1")
    if identity := identity_of(parameters):
        access = Access(region, identity)
        access.host_of("sts")
        return access
    key_id = given.get("awsAccessKeyID") or given.get("awsAccessKeyId")
    if not key_id or "awsSecretAccessKey" not in given:
        raise invalid("awsAccessKeyID and awsSecretAccessKey are required, unless there is a podIdentity")
    keys = Keys(key_id, given["awsSecretAccessKey"], given.get("awsSessionToken", ""))
    for name, value in (("awsAccessKeyID", keys.id), ("awsSessionToken", keys.session_token)):
        if not re.fullmatch(r"[!-~]*", value):  # They go into headers.
            raise invalid(f"{name} must be ASCII, with no spaces")
    return Access(region, keys)
