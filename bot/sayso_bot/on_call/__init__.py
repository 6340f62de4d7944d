"""Controls for whoever is on call: freezing writes, and closing unknown outcomes."""
