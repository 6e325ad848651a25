"""One module per rule, each with a `RULE`. Modules without one are shared by several rules."""
