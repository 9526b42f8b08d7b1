"""Local execution: really runs a job's scripts on this machine."""
