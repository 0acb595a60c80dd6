"""The terminal client. It speaks only HTTP, and imports neither Django nor a model library."""
