"""RCCL's log, and PyTorch's watchdog and flight recorder."""
