"""Finding calls and events by the filter language."""
