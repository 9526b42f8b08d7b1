"""Batch's jobs: what it accepts, and how a job and its tasks go from state to state."""
