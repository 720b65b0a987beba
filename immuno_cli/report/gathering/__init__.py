"""What a digest keeps of a run. None of it grows with the rows, or depends on where blocks are cut."""
