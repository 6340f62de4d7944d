from sayso_testing.folder import folder  # noqa: F401
