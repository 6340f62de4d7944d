"""Putting calls through `assess` without making them: those of a file of tests, and those of the past."""
