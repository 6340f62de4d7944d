"""JSON Schema: validating arguments, filling in defaults, and the shapes of results."""
