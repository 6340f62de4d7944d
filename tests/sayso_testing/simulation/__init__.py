"""The real core, moved one step at a time on the test's thread, beside an oracle that judges what it does.

`installation` has the database, the clock and the tools. `driver` plays the people and the admin, and
`worker` plays the job. `screens` reads the cards as a person would. They all write in `record`, by which
`oracle` checks the promises. `rules` has the state machine's steps. To cover a new feature of a job:

1. Make it happen. Something that a person does is a method of the driver. A new kind of step is a field of
   `Line` that the worker plays. A new kind of rule goes in `policies`, as TOML and as Python.
2. Note in `record` what was seen and done, and check it in the oracle: in `check` for each write, and in
   `check_ending` for the job. Count the situation in `reached`.
3. Give the machine a rule for it in `rules/jobs.py`, name the situation in `SITUATIONS`, and put a fault in
   the `FAULTS` of tests/gate/test_state_machine.py.

A new way to start a run is a subject of its own that extends `rules/errands.py`, as `rules/webhooks.py` does.
"""
