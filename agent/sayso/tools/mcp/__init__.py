"""Tools from MCP servers. Importing the modules here loads the SDK."""
