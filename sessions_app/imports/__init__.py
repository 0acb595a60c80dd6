"""Imports the transcripts of Claude Code and Codex as sessions."""
