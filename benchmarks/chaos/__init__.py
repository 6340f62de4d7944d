"""Hundreds of runs on PostgreSQL while processes are killed, Redis is emptied and Slack misbehaves."""
