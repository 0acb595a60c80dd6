"""Clones, snapshots, patches and worktrees, made with git.

The server runs git only on repositories of its own, which no sandbox can write. Git never gets a
folder that an agent can reach: `files.workspace.disk` reads and writes those, one file at a time.
"""
