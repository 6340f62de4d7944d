"""Sayso, measured beside its peers and against its targets. Run `make bench`."""
