from sayso_testing.slack_team import slack  # noqa: F401
