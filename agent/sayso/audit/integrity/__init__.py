"""Checking that the record has not been tampered with."""
