"""Claude Code, as people run it in their terminals."""
