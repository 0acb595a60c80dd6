"""Who works where, on what, and whether they are still there."""
