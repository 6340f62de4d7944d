"""Calls from outside programs. Each is a run of its own, made with a token for the token's person."""
