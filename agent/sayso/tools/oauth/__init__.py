"""OAuth, for MCP servers and HTTP APIs. Its client is the MCP SDK's, which is slow to import."""
