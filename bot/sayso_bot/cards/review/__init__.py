"""The Review window, which shows every call in full."""
