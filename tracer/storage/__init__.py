"""Where what was read is kept: parts in memory or on disk, and the capture folder that holds parts."""
