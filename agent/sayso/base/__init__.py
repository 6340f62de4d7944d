"""What every part needs: outcomes, refusals, digests, scrubbing, logs, and limits on threads and time."""
