"""The public Python API, which the `hipscope` package exports, and the plugins that are written against it."""
