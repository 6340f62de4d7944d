"""Any text as Slack's rich text, in which it stays text. The bot and `post_to_slack` share it."""
