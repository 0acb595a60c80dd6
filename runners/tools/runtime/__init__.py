"""What tools need in order to run: processes, MCP connections and page fetching."""
