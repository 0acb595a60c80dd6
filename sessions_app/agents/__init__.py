"""Parses and validates agent files."""
