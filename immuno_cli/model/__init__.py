"""What normal is, and how far a row lies from it. NumPy only: no tables and no prose."""
