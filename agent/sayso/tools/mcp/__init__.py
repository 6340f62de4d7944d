"""`[mcp.NAME]`: the tools of an MCP server. Importing the modules here loads the SDK."""
