"""The project as a Django app, for its commands."""

from importlib import import_module

from django.apps import AppConfig


class OmnigentConfig(AppConfig):
    name = "omnigent"

    def ready(self) -> None:
        import_module("omnigent.celery")
