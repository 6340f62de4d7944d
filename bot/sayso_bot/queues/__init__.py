"""Work that is kept in SQL and shared between bots, and when to try it again."""
