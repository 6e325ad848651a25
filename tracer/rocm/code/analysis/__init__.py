"""What holds for every launch of a kernel: its modes, and which of its instructions decide addresses."""
