"""What launches touch, from their kernels' machine code. Only `kernels` and `pointers` are loaded for a run without."""
