import pytest

from hipscope.tracer.storage.capture_folder import is_capture
from tests.nullgpu.rig import HIPSCOPE, TIMEOUT_S

pexpect = pytest.importorskip("pexpect")


@pytest.mark.nullgpu
def test_the_explorer_shows_findings_while_the_program_runs(nullgpu, tmp_path):
    """The last kernel never ends. Ctrl-C then reaches the program from the terminal, as it would without hipscope."""
    variables = nullgpu.variables() | {"NULLGPU_KERNEL_US": "600000000", "TERM": "xterm-256color"}
    nullgpu.command("blas_streams")
    program = ["sh", "-c", "echo held back; exec blas_streams bug dot 2 2"]
    arguments = ["record", "--live", "-o", str(tmp_path / "capture"), "--", *program]
    with pexpect.spawn(str(HIPSCOPE), arguments, env=variables, dimensions=(40, 160), timeout=TIMEOUT_S / 5) as screen:
        screen.expect("workspace-overlap")
        assert b"held back" not in screen.before
        screen.send("q")
        screen.expect("still running")
        screen.expect("held back")
        screen.sendintr()
        screen.expect("was ended by SIGINT")
        screen.expect(pexpect.EOF)
    assert is_capture(tmp_path / "capture")
