"""The launcher's half of `record --values`. Before each step, the library asks here which bytes to take.

`server` has a `Planner` for each process. That follows its `memory` and `graphs`, and gets the `ranges` of a kernel
from `kernels`. native/values.h describes the other half.
"""
