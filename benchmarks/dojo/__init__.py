"""An outside test of the gate, with AgentDojo's tools, tasks and checks."""
