"""The folder that a tree of sessions works in, and the programs that run there."""
