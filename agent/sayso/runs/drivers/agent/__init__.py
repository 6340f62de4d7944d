"""The driver of a run that a model works on: its loop, its prompt and its history."""
