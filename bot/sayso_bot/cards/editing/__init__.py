"""The Edit window."""
