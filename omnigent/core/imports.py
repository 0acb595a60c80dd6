"""Imports a function or an object by its dotted path."""

import pkgutil
from importlib import import_module
from typing import Any


def resolve(path: str) -> Any:
    """Like `pkgutil.resolve_name`, which reports a submodule's `ImportError` as a missing name."""
    try:
        return pkgutil.resolve_name(path)
    except AttributeError as error:
        if hasattr(error.obj, "__path__") and f".{error.name}." in path:
            import_module(f"{error.obj.__name__}.{error.name}")  # type: ignore[attr-defined]
        raise
