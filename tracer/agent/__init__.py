"""Records a program. `recorder` runs it, and `native/` is the library that it preloads. See docs/recording.md."""
