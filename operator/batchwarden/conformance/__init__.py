"""`conformance`: small real jobs that settle what Google doesn't document about Batch."""
