"""How a card looks. Nothing here talks to Slack."""
