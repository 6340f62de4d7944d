"""Sayso in Slack: takes tasks and clicks, and delivers what the core has to say."""
