"""The points at which a turn passes its policies: its input, its answers and its tool calls."""
