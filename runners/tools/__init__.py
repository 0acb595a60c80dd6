"""One module per family of tools."""
