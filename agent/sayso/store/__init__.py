"""Tables and transactions. SQL holds everything; nothing else needs to survive a restart."""
