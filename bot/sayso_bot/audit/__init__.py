"""`/sayso-audit`: a private, paged view of the audit log."""
