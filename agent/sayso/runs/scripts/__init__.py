"""Running a script in the sidecar: its calls, its replay and its rehearsal."""
