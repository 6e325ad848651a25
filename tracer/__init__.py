"""Everything but presentation: recording, readers, tables, models and rules. See docs/architecture.md."""
