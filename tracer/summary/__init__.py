"""What a run did, in totals. `overview.summarise` gives all of them, and each module one topic."""
