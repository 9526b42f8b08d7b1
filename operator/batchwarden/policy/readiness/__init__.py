"""Whether a BatchJobClass is Ready. No decision about a job reads the answer."""
