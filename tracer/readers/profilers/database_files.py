"""Tells the profilers' SQLite files apart by their tables."""

from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.profilers import rocpd, rocprof_v1, rpd
from hipscope.tracer.readers.profilers.assemble import assemble
from hipscope.tracer.readers.profilers.database import open_database
from hipscope.tracer.readers.profilers.profile import Profile
from hipscope.tracer.storage.part import Part


def read(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    (file,) = inputs
    profile = Profile(part, part.add_source(file.name, "other database", has_lines=False))
    with open_database(file, profile, progress) as database:
        if suffixes := rocpd.suffixes(database):
            profile.about.format = "rocpd"
            for suffix in suffixes:
                own = Profile(part, numbers_hip_streams=True)
                rocpd.read(database, suffix, own)
                assemble(own)
        elif database.tables >= {"rocpd_op", "rocpd_api"}:
            rpd.read(database, profile)
            assemble(profile)
        elif database.tables & set(rocprof_v1.TABLES):
            rocprof_v1.read_database(database, profile)
            assemble(profile)
        elif any(name.startswith("rocpd_") for name in database.views):
            profile.refuse(
                "It has views in place of a profiler's tables, and hipscope runs no query that a file brings along. "
                "Give the databases that the profiler wrote."
            )
        else:
            profile.about.recognised = False
