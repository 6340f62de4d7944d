"""The example team: its `sayso.toml`, its plugin, its help desk and its people. All of it is made up."""
