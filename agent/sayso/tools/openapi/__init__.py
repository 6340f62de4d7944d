"""`[openapi.NAME]`: a tool for each chosen operation of an OpenAPI document."""
