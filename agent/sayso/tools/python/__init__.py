"""`plugins`: tools that are Python functions."""
