"""A stand-in for a model, for a demo with no key. It knows the suggested tasks and nothing else."""
