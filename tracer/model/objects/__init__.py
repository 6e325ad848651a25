"""What calls make and use: buffers, handles, graphs, and the work on the GPU."""
