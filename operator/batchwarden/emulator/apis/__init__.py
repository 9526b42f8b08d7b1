"""Google's APIs beside Batch, and what they share with it: filters, page tokens and rate limits."""
