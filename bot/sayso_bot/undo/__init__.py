"""Undo in Slack: asking for one, and the undos that are due at a set time."""
