"""The HIP runtime's own log, as `AMD_LOG_LEVEL` switches it on, in every dialect from ROCm 4.5."""
