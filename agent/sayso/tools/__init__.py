"""Where tools come from: plugins, MCP servers and built-ins."""
