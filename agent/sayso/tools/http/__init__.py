"""Tools that are one HTTP request: `[http.NAME]`, and the sending that OpenAPI tools share."""
