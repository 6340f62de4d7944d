"""What works on each kind of run: a model, a playbook's script, or an outside program's call."""
