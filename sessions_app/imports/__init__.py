"""Reading the transcripts of Claude Code and Codex into sessions."""
