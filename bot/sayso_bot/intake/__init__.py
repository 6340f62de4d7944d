"""Taking tasks, answers and commands from what people type in Slack."""
