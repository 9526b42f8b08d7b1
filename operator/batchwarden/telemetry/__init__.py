"""Logs, counts of API calls, and health."""
