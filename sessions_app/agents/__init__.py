"""Agent files, read into a validated spec."""
