"""The API for outside programs, over HTTP and MCP. It stores their calls, and waits for the outcomes."""
