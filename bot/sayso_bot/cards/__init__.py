"""Approval cards: how they look, and what their buttons and windows do."""
