"""The public tables, and SQL over them."""
