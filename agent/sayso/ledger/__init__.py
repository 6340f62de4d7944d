"""The only way to change a run: its lock, its lease, and the hash chain that records each change."""
