"""`job_schema.json` is the API server's own schema of a JobSpec, cut down. REWRITE=1 writes it again."""

import json
import os
from pathlib import Path

from jobtide import validation

FILE = Path(validation.__file__).with_name("job_schema.json")
# Listed as required, and yet a Job is accepted without them.
LENIENT = {"HTTPHeader": "value", "Sysctl": "value", "PodFailurePolicyOnPodConditionsPattern": "status"}


def cut(node, published, definitions):
    node = node.get("allOf", [node])[0]
    if "$ref" in node:
        full_name = node["$ref"].rpartition("/")[2]
        name = full_name.rpartition(".")[2]
        if name not in definitions:
            schema = definitions[name] = cut(published[full_name], published, definitions)
            if LENIENT.get(name) in schema.get("required", ()):
                schema["required"].remove(LENIENT[name])
        return {"$ref": name}
    schema = {keyword: node[keyword] for keyword in ("type", "enum", "required") if keyword in node}
    if "properties" in node:
        children = node["properties"].items()
        schema["properties"] = {name: cut(child, published, definitions) for name, child in children}
    for keyword in ("items", "additionalProperties"):
        if keyword in node:
            schema[keyword] = cut(node[keyword], published, definitions)
    return schema


async def test_the_schema_of_a_job_is_the_api_servers(api):
    published = (await api.get("/openapi/v3/apis/batch/v1"))["components"]["schemas"]
    definitions = {}
    cut({"$ref": "io.k8s.api.batch.v1.JobSpec"}, published, definitions)
    if os.environ.get("REWRITE"):
        lines = (f'"{name}": {json.dumps(definitions[name])}' for name in sorted(definitions))
        FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert json.loads(FILE.read_text()) == definitions
