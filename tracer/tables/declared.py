"""Every table by name, public or not."""

from hipscope.tracer.tables import agent, breakage, collectives, events, gemm, host, objects, values
from hipscope.tracer.tables.schema import Table

DECLARED = {
    value.name: value
    for module in (agent, breakage, collectives, events, gemm, host, objects, values)
    for value in vars(module).values()
    if isinstance(value, Table)
}
