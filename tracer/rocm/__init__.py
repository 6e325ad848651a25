"""Facts about HIP that hold for every input: its calls, its statuses and how it names kernels."""
