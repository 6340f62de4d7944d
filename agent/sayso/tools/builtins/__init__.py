"""`[slack_post]` and `[email]`: tools that come with Sayso, written as a plugin would write them."""
