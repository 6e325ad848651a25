"""The runtime's prefix, as those who show a line or glance at a file find it."""

import pytest

from hipscope.tracer.rocm.log_prefix import find_prefix

MESSAGE = "hipMalloc ( 0x7ffd, 64 )"


@pytest.mark.parametrize(
    ("prefix", "pid"),
    [
        (":3:hip_memory.cpp           :320 : 23647698869: 5617 : [7fad295dd840] ", 5617),
        (":3:hip_memory.cpp           :320 : 266505876345 us: 120148: [7fb360ad23c0] ", 120148),
        (":3:hip_memory.cpp           :320 : 5697037845 us: 9174 : [tid:0x7f6309ffb6c0] ", 9174),
        (":3:hip_memory.cpp           :320 : 0893897953 us: [pid:110   tid:0x7f5fe9669740] ", 110),
        (":3:hip_memory.cpp           :320 : 1897736088d us:  ", None),
        (":3:                         :0   : 13991779629 us: [pid:403 tid: 0x7b6b4eeeef80] ", 403),
        (r":3:C:\hip\hip_memory.cpp:320 : 605413871623 us: 29864: [tid:0x9298] ", 29864),
    ],
)
def test_every_release_spells_one(prefix, pid):
    line = f"[rank0]: {prefix}{MESSAGE}"
    found = find_prefix(line)
    assert (line[: found.start], line[found.end :], found.level, found.pid) == ("[rank0]: ", MESSAGE, 3, pid)


def test_a_time_of_day_is_none():
    assert find_prefix("12:3:45 step 7: 120 us: done") is None


def test_lines_that_print_with_logging_off_can_be_passed_over():
    text = ":0:rocdevice.cpp :2660: 100 us: Callback\n:1:hip_module.cpp :84 : 101 us: [pid:7 tid:0x7f] Cannot find"
    assert (find_prefix(text).level, find_prefix(text, least_level=1).pid) == (0, 7)
