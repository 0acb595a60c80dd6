"""What sessions have spent, and the caps on it."""
