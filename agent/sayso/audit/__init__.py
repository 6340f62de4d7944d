"""Reading the record, and verifying it."""
