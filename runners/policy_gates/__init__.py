"""Where a turn is checked against its policies: its input, its answers and its tool calls."""
