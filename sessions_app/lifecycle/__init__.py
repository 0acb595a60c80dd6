"""Every change to a session tree. Views, pages, admin actions and tools all come through here.

A function that takes a `Tree` runs inside that tree's transaction (`with locked(root_id)`).
A function that raises a `Refusal` does so before it writes, so the transaction can continue.
"""
