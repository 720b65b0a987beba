"""A run of detect, and what it writes."""
