"""Only a log that lacks lines is said to."""

import pytest

from hipscope.tracer.model.calls.gaps import gaps
from tests.support.hiplog import STACK


def test_compiling_at_run_time_leaves_no_gap(log):
    log.malloc()
    log.say(f"hiprtcCreateProgram ( {STACK}, #define SIZE 64")
    log.print('extern "C" __global__ void k(float* x)\n{\n}\n, k.hip, 0, char array:<null>, char array:<null> )')
    log.say("hiprtcCreateProgram: Returned HIPRTC_SUCCESS")
    log.say(f"hiprtcGetCode ( {STACK},  )")
    log.say("hiprtcGetCode: Returned HIPRTC_SUCCESS")
    assert gaps(log.run()).is_empty()


@pytest.mark.parametrize(("status", "count"), [("hipErrorIllegalAddress", 0), ("hipSuccess", 1)])
def test_a_return_without_its_call_is_a_gap_unless_the_call_was_refused(log, status, count):
    log.call("hipDeviceSynchronize", status=status)
    log.leave("hipMemset", status)
    assert len(gaps(log.run())) == count
