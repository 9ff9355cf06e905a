"""A ScaleDownPolicy."""

from functools import cache

from pydantic import ValidationError

from jobtide.pipeline.specs.crd import Schema, schema_of
from jobtide.pipeline.specs.faults import faults_of
from jobtide.pipeline.specs.predicate_names import PLUGINS_BY_NAME
from jobtide.pipeline.specs.scale_down_policy import ScaleDownPolicySpec
from jobtide.tools.validation.review import Review, Subject


@cache
def spec_schema() -> Schema:
    return schema_of(ScaleDownPolicySpec)


def check(subject: Subject, _: Review) -> None:
    try:
        # As written: here an unknown key is an error, since a mistyped selector selects every node.
        spec = ScaleDownPolicySpec.model_validate(subject.document.value["spec"])
    except ValidationError as error:
        subject.findings.errors(faults_of(error, ("spec",)))
        return
    for index, predicate in enumerate(spec.predicates):
        if not PLUGINS_BY_NAME[predicate.name]:
            message = "today's scheduler has no such check, so it is ignored; remove it"
            subject.findings.warn(("spec", "predicates", index, "name"), message)
