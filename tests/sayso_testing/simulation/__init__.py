"""The real core, moved one step at a time on the test's thread, beside an oracle that judges what it does.

`installation` has the database, the clock and the tools. `driver` plays the people, the admin and the worker.
`oracle` has the guarantees. To cover a new feature:

1. Give the driver a step that does it, and that tells the oracle what was seen and done.
2. Give the oracle a check, in `judge`. A new kind of rule goes in its `Policy`, as TOML and as Python.
3. In tests/gate/test_state_machine.py, give the machine a rule for the step, and put a fault in `FAULTS`.
"""
