"""Each module with a `run()` is a benchmark. scripts/benchmark runs them; docs/performance.md has the figures."""
