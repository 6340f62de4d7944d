"""Talking to Slack: its Web API, the ways in which it reaches the bot, and its people, channels and files."""
