"""Line readers for what Tensile, rocBLAS, rocSOLVER and hipBLASLt print."""
