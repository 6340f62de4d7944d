"""What Sayso finds out about a call before it runs: its facts and its dry run."""
