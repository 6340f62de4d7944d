"""Talking to Slack: its Web API, the ways in, its people, private replies and modals."""
