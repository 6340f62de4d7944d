"""What every kind of run shares: starting, waiting and ending."""
