"""Work that is kept in SQL and shared between bots, with its threads and retries."""
