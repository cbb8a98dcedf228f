"""Jobs that combine fits: comparisons, batches and reports."""
