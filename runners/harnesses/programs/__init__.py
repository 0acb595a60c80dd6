"""Other agents' programs, made to look like a model to the engine.

A program runs for a whole turn, but is held whenever it wants a tool. What it has said by then is
an `Answer` like any model's, so storing, policies, approvals and waiting work as they always do.
"""
