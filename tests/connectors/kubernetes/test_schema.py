from jobtide.connectors.kubernetes.schema import definition


def compare(ours, theirs, published, path):
    """Yields the path of each value that both know, having checked that ours is no stricter."""
    theirs = theirs.get("allOf", [theirs])[0]
    theirs = published[theirs["$ref"].rpartition("/")[2]] if "$ref" in theirs else theirs
    ours = definition(ours["$ref"]) if "$ref" in ours else ours
    yield path
    if not ours:
        return
    assert ours["type"] == theirs.get("type"), path
    assert set(ours.get("required", ())) <= set(theirs.get("required", ())), path
    assert "enum" not in ours or ours["enum"] == theirs["enum"], path
    for key, child in theirs.get("properties", {}).items():
        yield from compare(ours["properties"][key], child, published, f"{path}.{key}")
    for keyword in ("items", "additionalProperties"):
        if keyword in theirs:
            yield from compare(ours[keyword], theirs[keyword], published, f"{path}[]")


async def test_the_schema_of_a_job_admits_all_that_the_api_server_does(api):
    published = (await api.get("/openapi/v3/apis/batch/v1"))["components"]["schemas"]
    paths = set(compare({"$ref": "JobSpec"}, published["io.k8s.api.batch.v1.JobSpec"], published, ""))
    assert ".template.spec.containers[].resources.limits[]" in paths
    assert definition("Container")["required"] == ["name"]
