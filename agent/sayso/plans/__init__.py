"""Plans: the calls that a reply or a script is expected to make, listed so that people are asked once.

`rehearsal` finds the calls, `steps` is how they are stored, and `references` lets one of them use the result
of another. `following` matches the real calls to the steps, and `holds` asks whether to carry on after a step
has gone wrong.
"""
