"""The project as a Django app, for its commands."""

import threading
from importlib import import_module

from django.apps import AppConfig
from django.db import connections


class OmnigentConfig(AppConfig):
    name = "omnigent"

    def ready(self) -> None:
        import_module("omnigent.celery")
        # Django's own thread-local looks for an event loop on each use, which is every statement.
        connections._connections = threading.local()  # type: ignore[attr-defined]
