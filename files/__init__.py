"""Stored bytes and their metadata."""
