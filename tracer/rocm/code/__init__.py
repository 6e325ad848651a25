"""What a kernel reads and writes, from its machine code. Nothing here knows of runs.

`extraction` turns a kernel of a code object into a `KernelCode`, once. `execution` runs that on a launch's arguments.
"""
