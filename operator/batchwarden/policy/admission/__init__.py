"""Whether a job may start: its class, the terms and limits of that class, and its dependencies."""
