"""The one way to a tool: check, admit, authorize, begin, execute, finish. `gate.Gate` holds the order."""
