from sayso_testing.folder import folder, slack  # noqa: F401
