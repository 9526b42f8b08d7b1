"""From what Batch says about a job, to a cause."""
