"""Users, tokens, access to sessions, and the checks that every request passes."""
