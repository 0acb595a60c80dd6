"""A sandbox's network by allow-list: the proxy that enforces its egress rules."""
