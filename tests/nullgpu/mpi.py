"""Real MPI libraries on the null GPU. Their ranks meet on the loopback interface, and talk through shared memory."""

import os
from dataclasses import dataclass
from pathlib import Path

from tests.nullgpu.rig import HERE, HOME, Stack

_OPEN_MPI = """
    --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader
    --mca plm isolated --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1
"""
_MPICH = "-launcher fork -hosts 127.0.0.1 -iface lo -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo -genv UCX_TLS self,sm"


@dataclass(frozen=True)
class Mpi:
    prefix: Path

    def command(self, stack: Stack, workload: str, ranks: int) -> list[str]:
        options = _OPEN_MPI if (self.prefix / "bin/ompi_info").exists() else _MPICH
        return [f"{self.prefix}/bin/mpirun", *options.split(), "-n", str(ranks), str(self._built(stack, workload))]

    def _built(self, stack: Stack, workload: str) -> Path:
        source = HOME / stack.name / self.prefix.name / f"{workload}_{self.prefix.name}.cpp"
        linking = f"-Wl,{self.prefix}/lib/libmpi.so,-rpath,{self.prefix}/lib,--allow-shlib-undefined"
        text = f"// options: -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -isystem {self.prefix}/include {linking}\n"
        text += f'#line 1 "{workload}.cpp"\n{(HERE / "workloads" / f"{workload}.cpp").read_text()}'
        if not source.exists() or source.read_text() != text:
            source.parent.mkdir(exist_ok=True)
            draft = source.with_suffix(f".{os.getpid()}")
            draft.write_text(text)
            draft.replace(source)
        return stack.built(source)


INSTALLED = [Mpi(Path(prefix)) for prefix in os.environ.get("NULLGPU_MPI", "").split(":") if prefix]
