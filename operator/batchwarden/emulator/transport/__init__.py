"""What stands between a client and the cloud: HTTP, Batch's REST mapping, and injected faults."""
