"""One adapter per model provider, behind the small interface in `conversation`."""
