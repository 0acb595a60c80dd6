"""The policies that come with the server, one module per family."""
