"""`sayso demo`: the whole product in one process, with example data and a local stand-in for Slack."""
