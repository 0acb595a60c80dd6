"""What the server knows about model providers."""
