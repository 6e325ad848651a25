"""The functions of other libraries that a recording holds, with their parameters as in `prototypes.py`."""

from itertools import product

# By the letters of the types that go before each name. Some of the names made here exist in no release.
_BLAS = {
    "s d c z": """
        axpy copy dgmm gbmv geam gemm gemmt gemv rot rotg scal spr swap symm symv syr syr2 syr2k syrk syrkx tbmv tbsv
        tpmv tpsv trmm trmv trsm trsv trtri
    """,
    "s d": "asum dot ger nrm2 rotm rotmg sbmv spmv spr2",
    "c z": "dotc dotu gerc geru hbmv hemm hemv her her2 her2k herk herkx hpmv hpr hpr2",
    "is id ic iz": "amax amin",
    "sc dz": "asum nrm2",
    "cs zd": "rot scal",
    "h bf": "axpy dot gemm",
    "hsh hss tss tst": "gemv",
}
_BLAS_OF_MIXED_TYPES = "axpy dot dotc geam gemm nrm2 rot scal syrk trsm"
_SOLVER = {
    "s d c z": """
        bdsqr gebd2 gebrd gelq2 gelqf gels geql2 geqlf geqr2 geqrf gerq2 gerqf gesdd gesv gesvd getf2 getf2_npvt getrf
        getrf_npvt getri getri_npvt getri_outofplace getrs labrd larf larfb larfg larft laswp latrd lauum posv potf2
        potrf potri potrs stedc steqr sytf2 sytrf trtri gels_outofplace gesv_outofplace getrf_info32 potrf_info32
        gesvdj gesvdj_notransv gesvdx geblttrf_npvt geblttrs_npvt
    """,
    "s d": """
        orgbr orglq orgql orgqr orgtr ormbr ormlq ormql ormqr ormtr sterf syev syevd syevdj syevdx syevj syevx sygst
        sygv sygvd sygvdj sygvdx sygvj sygvx sytrd
    """,
    "c z": """
        ungbr unglq ungql ungqr ungtr unmbr unmlq unmql unmqr unmtr heev heevd heevdj heevdx heevj heevx hegst hegv
        hegvd hegvdj hegvdx hegvj hegvx hetrd
    """,
}
# After the handle, of the commonest routines. Their batched, 64-bit and mixed forms are recorded by the handle alone.
_PARAMETERS = {
    "axpy": "i scalar _ i _ i",
    "copy swap": "i _ i _ i",
    "scal": "i scalar _ i",
    "dot dotc dotu": "i _ i _ i scalar",
    "amax amin asum nrm2": "i _ i scalar",
    "gemv": "option i i scalar _ i _ i scalar _ i",
    "hemv symv": "option i scalar _ i _ i scalar _ i",
    "trmv trsv": "option option option i _ i _ i",
    "ger gerc geru": "i i scalar _ i _ i _ i",
    "gemm": "option option i i i scalar _ i _ i scalar _ i",
    "hemm symm": "option option i i scalar _ i _ i scalar _ i",
    "herk syrk": "option option i i scalar _ i scalar _ i",
    "trsm": "option option option option i i scalar _ i _ i",
    "potf2 potrf potri": "option i _ i _",
    "potrs": "option i i _ i _ i",
    "getf2 getrf": "i i _ i _ _",
    "geqr2 geqrf getf2_npvt getrf_npvt": "i i _ i _",
}
_PLAIN_TYPES = ("s", "d", "c", "z", "is", "id", "ic", "iz", "sc", "dz", "cs", "zd")
_WITH_PARAMETERS = {
    kind + name: f"handle {words}"
    for names, words in _PARAMETERS.items()
    for name in names.split()
    for kind in _PLAIN_TYPES
}
_OPTIONS = {
    111: ("operation", "none transpose conjugate_transpose"),
    121: ("fill", "upper lower full"),
    131: ("diagonal", "non_unit unit"),
    141: ("side", "left right both"),
}
ROCBLAS_OPTIONS = {
    value: f"rocblas_{kind}_{name}"
    for first, (kind, names) in _OPTIONS.items()
    for value, name in enumerate(names.split(), first)
}


def _typed(names_by_types: dict[str, str]) -> list[str]:
    return [kind + name for kinds, names in names_by_types.items() for kind in kinds.split() for name in names.split()]


def _routines(library: str, names: list[str], mark: str = "") -> dict[str, str]:
    """All take the handle first."""
    forms = product(names, ("", "_batched", "_strided_batched"), ("", "_64"))
    whole = (f"{name}{batch}{mark}{width}" for name, batch, width in forms)
    return {f"{library}_{name}": _WITH_PARAMETERS.get(name, "handle") for name in whole}


LIBRARY_PROTOTYPES = {
    "rocblas": {
        "rocblas_create_handle": "made",
        "rocblas_destroy_handle": "handle",
        "rocblas_set_stream": "handle stream",
        "rocblas_set_workspace": "handle dst size",
        "rocblas_set_device_memory_size": "handle n",
        **_routines("rocblas", _typed(_BLAS)),
        **_routines("rocblas", _BLAS_OF_MIXED_TYPES.split(), "_ex"),
    },
    "rocsolver": _routines("rocsolver", _typed(_SOLVER)),
    "hipblaslt": {
        "hipblasLtCreate": "made",
        "hipblasLtDestroy": "handle",
        "hipblasLtMatmul": "handle _ _ _ _ _ _ _ _ _ _ _ _ dst size stream",
        "hipblasLtMatrixTransform": "handle",
    },
}
"""By `calls.domain`."""
