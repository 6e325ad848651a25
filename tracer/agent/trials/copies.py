"""Whether copies arrive. One that does not looks like a correct program in every log."""

from collections.abc import Iterator
from dataclasses import dataclass

from hipscope.tracer.agent.apart import Answers, run_apart
from hipscope.tracer.agent.doctor import Diagnosis
from hipscope.tracer.agent.probe import probe
from hipscope.tracer.agent.trials import copy_script
from hipscope.tracer.base.prose import listed, sentences

TIMEOUT_S = 60
_HOST_FIX = "Read the amdgpu lines of `dmesg`. Try HSA_ENABLE_SDMA=0, and iommu=pt on the kernel's command line."
_PEER_FIX = (
    "Put iommu=pt on the kernel's command line, and turn off PCIe ACS in the BIOS. Until then, use one GPU or copy "
    "through the host (NCCL_P2P_DISABLE=1 for RCCL)."
)


@dataclass
class _Route:
    route: str
    is_peer: bool
    problem: str = ""


def try_copies() -> Iterator[Diagnosis]:
    if (found := probe()).problem:
        yield Diagnosis("Copies", False, f"Not tested, since that needs hip-python to work. {found.problem}")
        return
    routes = _routes(run_apart(copy_script.__file__, timeout_s=TIMEOUT_S))
    with_host = [route for route in routes if not route.is_peer]
    yield _verdict("Host copies", with_host, "to and from each GPU", _HOST_FIX)
    if len(found.devices) == 1:
        yield Diagnosis("Peer copies", None, "There is only one GPU.")
    elif any(route.problem for route in with_host):
        yield Diagnosis("Peer copies", None, "Not tested, since that needs the host's copies to work.")
    else:
        between = f"between {len(found.devices)} GPUs, in every direction"
        yield _verdict("Peer copies", [route for route in routes if route.is_peer], between, _PEER_FIX)


def _routes(answers: Answers) -> list[_Route]:
    routes = [_Route("starting the test", is_peer=False)]
    for line in answers.lines:
        if "route" in line:
            routes.append(_Route(**line))
        else:
            routes[-1].problem = line["problem"]
    if answers.status != 0:
        ended = f"no answer in {TIMEOUT_S} s" if answers.status is None else "the test crashed"
        routes[-1].problem = f"{ended}, so it went no further"
    return routes


def _verdict(subject: str, routes: list[_Route], where: str, fix: str) -> Diagnosis:
    if problems := [f"{route.route} ({route.problem})" for route in routes if route.problem]:
        return Diagnosis(subject, False, sentences(f"Failed: {listed(problems)}.", fix))
    return Diagnosis(subject, True, f"Every byte arrived, {where}.")
