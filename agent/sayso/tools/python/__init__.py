"""Tools that are Python functions in a plugin."""
