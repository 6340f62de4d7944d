"""A run from start to end: intake, the agent loop, waiting, and the worker that does it all."""
