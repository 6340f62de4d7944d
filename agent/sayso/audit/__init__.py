"""The record: appending to it, querying it and verifying it."""
