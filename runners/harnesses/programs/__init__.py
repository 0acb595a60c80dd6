"""Runs other agents' programs, such as Claude Code, so that the engine sees them as models.

A program runs for a whole turn, but blocks at each tool call. Its output up to that point is an
ordinary `Answer`, so storage, policies, approvals and waiting work as they do for any model.
"""
