"""From bytes to tables."""
