"""The `KINDS` of every module here. Each is a row in tests/e2e/test_types.py and in `python -m bench`."""

from importlib import import_module
from pkgutil import iter_modules

from tests.feeds.feed import Kind

KINDS: dict[str, Kind] = {
    name: kind
    for module in iter_modules(__path__)
    for name, kind in getattr(import_module(f"{__name__}.{module.name}"), "KINDS", {}).items()
}
