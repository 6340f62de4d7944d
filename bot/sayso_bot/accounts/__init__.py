"""Connecting and disconnecting a person's own accounts at other services."""
