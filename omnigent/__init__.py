"""The Django project: settings, routes and entry points."""

__version__ = "0.1.0"
