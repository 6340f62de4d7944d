"""The admins' rules, and who is who."""
