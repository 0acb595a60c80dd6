"""What is true of agents and sessions, and how it may change."""
