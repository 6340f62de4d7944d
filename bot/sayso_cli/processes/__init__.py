"""What the long-running commands need: supervision, stopping, metrics, a Redis and the playground."""
