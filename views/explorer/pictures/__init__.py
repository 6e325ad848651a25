"""Pages. Each module gathers its facts on a worker, and returns a `Drawing` that only lays them out."""
