"""Building the views of `card_views`. Only the `cards` door uses this."""
