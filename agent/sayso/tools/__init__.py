"""Tools and their sources. `definition` has the interface, and `registry` lists the sources."""
