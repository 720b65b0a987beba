"""From rows to results: verdicts, their reasons, and incidents."""
