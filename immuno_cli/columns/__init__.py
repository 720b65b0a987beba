"""From a table's cells to the rows that a model reads."""
