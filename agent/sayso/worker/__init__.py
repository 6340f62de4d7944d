"""The worker process: RQ threads, leases, capacity and the sweeper."""
