"""Stands in for the client package in the process that runs a bundle's Python tools."""

from .tools import Context, ToolState, tool

__all__ = ["Context", "ToolState", "tool"]
