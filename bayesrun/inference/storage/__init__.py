"""Saved fits, one Parquet file each; the cache that reuses them; and CODA files."""
