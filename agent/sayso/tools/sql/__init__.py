"""`[sql.NAME]`: reading a database, and changing it with the rows on the card."""
