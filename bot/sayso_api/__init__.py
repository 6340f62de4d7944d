"""The process that serves outside callers, over HTTP and MCP. It stores their calls, and watches."""
