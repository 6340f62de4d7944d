"""The real core, moved one step at a time on the test's thread, beside an oracle that judges what it does.

`installation` has the database, the clock and the tools. `driver` plays the people and the admin, and
`worker` plays the job. `screens` reads the cards as a person would. They all write in `record`, by which
`oracle` checks the promises. To cover a new feature:

1. Make it happen. Something that a person does is a method of the driver. A new kind of step is a field of
   `Line` that the worker plays. A new kind of rule goes in `policies`, as TOML and as Python.
2. Note in `record` what was seen and done, and check it in the oracle: in `check` for each write, and in
   `check_ending` for the job. Count the situation in `reached`.
3. In tests/gate/test_state_machine.py, give the machine a rule for it, name the situation in `SITUATIONS`,
   and put a fault in `FAULTS`.
"""
