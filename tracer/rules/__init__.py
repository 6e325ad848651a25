"""One module per rule, each with a `RULE` that `check/registry.py` finds, and with its example in `examples/`."""
