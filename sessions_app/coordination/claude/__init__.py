"""Connects Claude Code sessions in people's terminals through hooks."""
