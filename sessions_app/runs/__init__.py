"""Runs: one input to a team, and its one result.

The REST routes, OpenAI's API, MCP and the terminal all start work and learn its outcome here.
"""
