"""The trigger types: the `TYPES` of each folder's settings.py, and the entry points `jobtide.triggers`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from jobtide.connectors.queues import TriggerType
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.reading import Blueprint, split_scaled_job

GROUP = "jobtide.triggers"
# None has a server to test against. One that is installed from outside is served.
UNSERVED = {"azure-servicebus": "Service Bus", "azure-pipelines": "Azure Pipelines", "gcp-pubsub": "Pub/Sub"}
_WAYS_IN = (
    "give its depth through a prometheus, metrics-api, external or event trigger, or write a trigger type"
)


class _TriggerTypes(Mapping[str, type[TriggerType]]):
    """One from outside is imported when a ScaledJob names it, so a broken one stops no other."""

    @cached_property
    def built_in(self) -> dict[str, type[TriggerType]]:
        folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/settings.py"))
        modules = (import_module(f"{__package__}.{folder}.settings") for folder in folders)
        return dict(sorted(each for module in modules for each in module.TYPES.items()))

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group=GROUP)}

    def __getitem__(self, name: str) -> type[TriggerType]:
        if name in self.built_in:
            return self.built_in[name]
        if name in UNSERVED and name not in self._installed:
            raise ProblemError(
                "InvalidSpec", f"{name} is not served: jobtide can't read {UNSERVED[name]}; {_WAYS_IN}"
            )
        entry = self._installed[name]
        try:
            declared = entry.load()
            if not (isinstance(declared, type) and issubclass(declared, TriggerType)):
                raise TypeError("it must be a subclass of jobtide.TriggerType")
        except Exception as error:
            raise ProblemError("InvalidSpec", f"{name} ({entry.value}) can't be loaded: {error!r}") from None
        return declared

    def __contains__(self, name: object) -> bool:
        try:
            return super().__contains__(name)
        except ProblemError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self.built_in, *self._installed}))

    def __len__(self) -> int:
        return len({*self.built_in, *self._installed})


TRIGGER_TYPES = _TriggerTypes()


def read_scaled_job(manifest: dict[str, Any]) -> tuple[ScaledJobRecord, Blueprint | None]:
    return split_scaled_job(manifest, TRIGGER_TYPES)
