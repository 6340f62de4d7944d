"""`sayso doctor`, and its checks."""
