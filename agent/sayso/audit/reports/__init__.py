"""The record as others read it: stories, summaries, exports and the feed."""
