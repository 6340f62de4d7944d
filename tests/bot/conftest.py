from support.slack_team import slack  # noqa: F401
