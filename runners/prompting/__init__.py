"""What a model reads: the system prompt, the history, and its compaction."""
