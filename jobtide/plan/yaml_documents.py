"""YAML, as kubectl reads it. Imported only for a file that isn't JSON."""

from typing import Any

import yaml

from jobtide.errors import InputError


class _Loader(yaml.CSafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Two dumps appended without `---` would be one, with only the second's items."""
        keys = (
            [key for key, _ in node.value if key.value == "kind"]
            if isinstance(node, yaml.MappingNode)
            else []
        )
        if len(keys) > 1:
            problem = "a second kind; put a line with --- between two documents"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=keys[1].start_mark)
        return super().construct_document(node)


# To Kubernetes a time is text, quoted or not.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def yaml_documents(path: str, text: str) -> list[Any]:
    try:
        return list(yaml.load_all(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {line}not valid JSON or YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{path}: not JSON or YAML; save it with kubectl get -o json or -o yaml") from None
