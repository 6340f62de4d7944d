"""Turning notices (rows in which the core says that Slack should show something) into messages."""
