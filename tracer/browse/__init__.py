"""What the explorer asks of a run, without any drawing: the event list, filters, lanes, totals and replay state."""
