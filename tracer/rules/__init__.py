"""One module per rule, each with a `RULE`, and the registry that finds them."""
