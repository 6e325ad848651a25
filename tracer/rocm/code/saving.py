"""A `KernelCode` as text, which may come back from a stranger."""

import msgspec

from hipscope.tracer.rocm.code.kernel import MOST_ARGUMENT_BYTES, KernelCode, UnreadableCode
from hipscope.tracer.rocm.code.targets import FAMILIES


def saved(code: KernelCode) -> str:
    return msgspec.json.encode(code).decode()


def restored(text: str) -> KernelCode:
    try:
        code = msgspec.json.decode(text, type=KernelCode)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise UnreadableCode("what the capture holds of it is damaged") from error
    if code.interface.target not in FAMILIES:
        raise UnreadableCode("its kind of GPU is not known")
    places = [at for one in code.interface.arguments for at in (one.offset, one.size_bytes)]
    places += [at for point in code.points.values() for at in (*point.pointers, point.granule_bytes - 1)]
    if not all(0 <= at <= MOST_ARGUMENT_BYTES for at in places):
        raise UnreadableCode("what the capture holds of it is damaged")
    return code
