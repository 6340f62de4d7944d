"""The one way to a tool: count, resolve, judge, approve, execute. `gate.Gate` holds the order."""
