"""The declared tables. `events` is what readers record, and `objects` is what the models derive from that."""
