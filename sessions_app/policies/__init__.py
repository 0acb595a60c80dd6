"""Rules that allow, deny or ask about each thing that a session does."""
