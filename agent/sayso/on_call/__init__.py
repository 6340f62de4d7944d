"""The controls for whoever is on call: freezing writes, and settling outcomes that are unknown."""
