from sayso_testing.simulation.installation import installation  # noqa: F401
