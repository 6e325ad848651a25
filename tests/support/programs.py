"""Whole small programs, for tests that are about something other than the program."""

from tests.support.hiplog import Value


def pipeline(log, *, waits):
    """Uploads and kernels on two streams, then a graph. Without `waits` the kernels race with the uploads."""
    upload, compute = log.stream(), log.stream()
    host, data, out = log.pinned(), log.malloc(), log.malloc()
    log.print("loading déjà vu")
    for step in range(2):
        log.copy(data, host, stream=upload)
        if waits:
            log.order(upload, compute)
        log.launch("_Z7consumePfPKfi", out, data, Value(step), stream=compute)
        log.sync()
    log.begin_capture(compute)
    log.order(compute, upload)
    log.memset(data, stream=upload)
    log.order(upload, compute)
    log.launch(None, stream=compute)
    log.end_capture(compute)
    graph = log.instantiate(("_Z7consumePfPKfi", out, data, Value(2)))
    log.launch_graph(graph, compute, "_Z7consumePfPKfi")
    log.sync(compute)
    log.copy(host, out)
    log.free(data)
    return log
