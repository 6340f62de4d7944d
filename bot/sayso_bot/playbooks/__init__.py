"""Playbooks and schedules in Slack: `do`, its form, and the lists."""
