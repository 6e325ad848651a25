from hipscope.tracer.query.catalog import table
from hipscope.tracer.rocm.signatures import parameters, short_name
from tests.support.hiplog import STACK, HipLog


def rows(log, name, *columns):
    return table(log.run(), name).select(columns).collect().rows()


def test_a_reused_address_is_a_new_stream_and_a_new_buffer(log):
    stream, buffer = log.stream(), log.malloc(4096)
    log.launch("first", buffer + 8, stream=stream)
    log.call("hipStreamDestroy", log.handle("stream", stream))
    log.free(buffer)
    log.stream(blocking=True, address=stream)
    log.malloc(8192, address=buffer - 4096)
    log.launch("second", buffer + 8, stream=stream)
    assert rows(log, "streams", "stream", "kind") == [(1, "non-blocking"), (2, "blocking")]
    assert rows(log, "dispatches", "stream") == [(1,), (2,)]
    assert rows(log, "kernel_args", "buffer", "buffer_offset") == [(1, 8), (2, 4104)]


def test_a_buffer_made_before_the_log_began_is_known_from_its_argument(tmp_path):
    log = HipLog(tmp_path / "tail.log", start=False)
    buffer = log.new_buffer(1 << 20)
    log.launch("plain", buffer + 16)
    assert rows(log, "allocations", "kind", "address", "size_bytes", "created") == [("unknown", buffer, 1 << 20, None)]


def test_buffers_known_only_from_arguments_are_numbered_as_they_appear(tmp_path):
    log = HipLog(tmp_path / "tail.log", start=False)
    buffers = [log.new_buffer(4096) for _ in range(40)][::-1]
    log.launch("plain", *buffers)
    assert rows(log, "allocations", "buffer", "address") == list(enumerate(buffers, 1))


def test_copies_have_a_direction_and_captured_ones_did_not_run(log):
    stream, device, host = log.stream(), log.malloc(), log.pinned()
    log.copy(device, host, 100, stream)
    log.call("hipMemsetD32", f"{device:#x}", 0, 10)
    log.call("hipMemcpy2D", "0x1000", 64, f"{device:#x}", 64, 16, 4, "hipMemcpyDeviceToHost")
    log.begin_capture(stream)
    log.copy(host, device, 100, stream)
    log.end_capture(stream)
    assert rows(log, "copies", "direction", "size_bytes", "stream") == [
        ("HtoD", 100, 1),
        ("fill", 40, 0),
        ("DtoH", 64, 0),
    ]


def test_a_handle_keeps_its_number_when_its_workspace_grows(log):
    workspace = log.rocblas_handle()
    member = log.lines[-2].split("( ")[1].split(",")[0]
    log.free(workspace)
    grown = log.malloc(48 << 20, into=member)
    log.malloc(32 << 20, into=STACK)
    assert rows(log, "handles", "handle", "workspace") == [(1, workspace), (1, grown)]


def test_signatures():
    kernel = "void ns::(anonymous namespace)::k<F<(char)78>>(float const* restrict, pair<int, int>, int* const*, long)"
    declared = parameters(kernel)
    assert [(p.is_pointer, p.is_read_only, p.size_bytes) for p in declared] == [
        (True, True, 8),
        (False, False, None),
        (True, True, 8),
        (False, False, 8),
    ]
    assert short_name(kernel) == "ns::k"
    assert parameters("triton_poi_fused_0") == ()
