"""The commands, by subject. Each module declares its own on an `app`, and `sayso_cli.main` lists them."""
