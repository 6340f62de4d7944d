"""Turning the core's notices into Slack messages."""
