"""Importing on first use: a package's names, so that torch loads only when needed, and extras."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from ptr.utils.errors import ArgumentError


def create_lazy_getattr(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Create the `__getattr__` of `package`. `modules` maps each name to its submodule."""

    def import_attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return import_attribute


def import_extra(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise ArgumentError(
            f"this needs {name}, which is not installed. In the clone of ptr, install it with: "
            f"pip install '.[{extra}]'"
        ) from None
