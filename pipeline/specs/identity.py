"""KEDA's `podIdentity`: logging in to a cloud as a ServiceAccount."""

from typing import Literal

from pydantic import Field

from jobtide.pipeline.specs.base import Spec

Cloud = Literal["aws", "azure"]
CLOUDS: dict[str, Cloud] = {"aws": "aws", "aws-eks": "aws", "azure-workload": "azure"}  # by provider


class PodIdentity(Spec):
    provider: Literal["none", "aws", "aws-eks", "azure-workload"] = Field(description="The cloud.")
    identity_owner: Literal["workload", "keda"] = Field(
        "workload",
        description="workload is the Job's ServiceAccount. keda is the controller's, and needs jobtide run"
        " --controller-identity.",
    )
    role_arn: str = Field("", max_length=2048, description="AWS: another role than the ServiceAccount's.")
    external_id: str = Field("", alias="externalID", max_length=1224, description="AWS: for roleArn.")
    identity_id: str = Field(
        "", max_length=255, description="Azure: another client id than the ServiceAccount's."
    )
    identity_tenant_id: str = Field("", max_length=255, description="Azure: another tenant, likewise.")
    identity_authority_host: str = Field("", description="Ignored: the trigger's cloud decides.")
