"""Every agent as an MCP tool: a client of the routes for runs, with the caller's credentials."""
