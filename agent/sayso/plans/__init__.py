"""Plans: the steps that a reply or a script is expected to take, listed so that people are asked once.

`rehearsal` finds the steps, `steps` is how they are stored, and `references` lets one of them use the result
of another. `following` matches the real calls to the steps, and `holds` has the rule for going on after a
step has gone wrong.
"""
