"""The runner: it runs turns, calls models and tools, and renews its leases."""
