"""The REST API. A view parses, authorises, calls `lifecycle` and renders."""
