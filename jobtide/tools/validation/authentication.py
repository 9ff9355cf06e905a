"""KEDA's TriggerAuthentication and ClusterTriggerAuthentication."""

from functools import cache

from pydantic import ValidationError

from jobtide.pipeline.specs.authentication import UNSERVED_PROVIDERS, AuthenticationSpec, unserved_providers
from jobtide.pipeline.specs.crd import Schema, schema_of
from jobtide.pipeline.specs.faults import faults_of
from jobtide.tools.validation.references import warn_of_missing_sources
from jobtide.tools.validation.review import Review, Subject


@cache
def spec_schema() -> Schema:
    schema = schema_of(AuthenticationSpec)
    return schema | {"properties": schema["properties"] | {name: {} for name in UNSERVED_PROVIDERS}}


def check(subject: Subject, review: Review) -> None:
    unserved = unserved_providers(subject.spec)
    try:
        AuthenticationSpec.model_validate(
            {key: each for key, each in subject.spec.items() if key not in unserved}
        )
    except ValidationError as error:
        subject.findings.errors(faults_of(error, ("spec",)))
    # No error, since it may serve only ScaledObjects. A ScaledJob that names it gets one.
    for provider in unserved:
        subject.findings.warn(
            ("spec", provider), "jobtide can't read this; for a ScaledJob, use secretTargetRef"
        )
    warn_of_missing_sources(subject, review, subject.spec, ("spec",))
