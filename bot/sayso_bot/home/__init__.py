"""The Home tab, and the overviews that it shares with `/sayso status`, `pending` and `tools`."""
