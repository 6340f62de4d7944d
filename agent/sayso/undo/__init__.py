"""Taking a run's writes back. An undo is a new run of ordinary calls, with no model."""
