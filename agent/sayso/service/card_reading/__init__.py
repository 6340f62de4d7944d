"""Reading a card from the database into the dataclasses of `card_views`, for `service.cards`."""
