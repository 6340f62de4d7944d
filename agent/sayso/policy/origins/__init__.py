"""Where the targets of a call came from. Values are vouched for; nothing hunts for tainted ones."""
