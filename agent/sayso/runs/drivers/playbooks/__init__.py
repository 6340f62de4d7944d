"""Playbooks: scripts beside sayso.toml, which run as they are, with no model."""
