"""Metrics, traces, health checks and the stored model requests."""
