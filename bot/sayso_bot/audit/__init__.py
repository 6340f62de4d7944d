"""`/sayso-audit`: a private, paged view of the record."""
