"""Environments, their shared record of to-dos, facts and rules, and the sessions in them."""
