"""`/sayso-audit`: a private, paged view of the record."""

from sayso_bot.audit.listeners import register

__all__ = ["register"]
