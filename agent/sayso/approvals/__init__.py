"""Proposals, the cards that show them, and what people decide."""
