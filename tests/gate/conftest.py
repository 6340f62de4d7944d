from sayso_testing.simulation.installation import full_installation, installation  # noqa: F401
