/* rocBLAS, rocSOLVER and hipBLASLt. No log names their handles, or says which HIP calls are made inside them. */
#include "agent.h"

THREAD_LOCAL int library_depth;

#define ENTER(call, format, ...) \
    record("enter name=%s depth=%d at=%lx" format, call->hook->name, library_depth, site_of(call), ##__VA_ARGS__); \
    library_depth++

static word site_of(const struct call *call) { return library_depth ? 0 : call_site(call->caller); }

static void enter(struct call *call) { ENTER(call, ""); }
static void enter_routine(struct call *call) { ENTER(call, " handle=%lx", call->args[0]); }
static void enter_set_stream(struct call *call) { ENTER(call, " handle=%lx stream=%lx", call->args[0], call->args[1]); }

static void enter_set_workspace(struct call *call)
{
    ENTER(call, " handle=%lx workspace=%lx bytes=%lu", call->args[0], call->args[1], call->args[2]);
}

static void enter_matmul(struct call *call)
{
    const word *args = call->args;
    ENTER(call, " handle=%lx stream=%lx workspace=%lx bytes=%lu", args[0], args[15], args[13], args[14]);
}

static void leave(struct call *call)
{
    flush_tensile_dump();
    record("leave depth=%d status=%d", --library_depth, (int)call->result);
}

static void leave_create(struct call *call)
{
    if ((int)call->result == 0)
        record("leave depth=%d status=0 handle=%lx", --library_depth, *(word *)call->args[0]);
    else
        leave(call);
}

HOOK(rocblas_create_handle, enter, leave_create)
HOOK(rocblas_destroy_handle, enter_routine, leave)
HOOK(rocblas_set_stream, enter_set_stream, leave)
HOOK(rocblas_set_workspace, enter_set_workspace, leave)
HOOK(rocblas_set_device_memory_size, enter_routine, leave)
HOOK(hipblasLtCreate, enter, leave_create)
HOOK(hipblasLtDestroy, enter_routine, leave)
HOOK(hipblasLtMatmul, enter_matmul, leave)
HOOK(hipblasLtMatrixTransform, enter_routine, leave)

/* The compute routines all take the handle first. Some of the names made here exist in no release. */
#define ROUTINE(name) HOOK(name, enter_routine, leave) HOOK(name##_64, enter_routine, leave)
#define BATCHES(name) ROUTINE(name) ROUTINE(name##_batched) ROUTINE(name##_strided_batched)

#define BLAS(name) BATCHES(rocblas_##name)
#define REAL(name) BLAS(s##name) BLAS(d##name)
#define COMPLEX(name) BLAS(c##name) BLAS(z##name)
#define ANY(name) REAL(name) COMPLEX(name)
#define MIXED(name) \
    ROUTINE(rocblas_##name##_ex) ROUTINE(rocblas_##name##_batched_ex) ROUTINE(rocblas_##name##_strided_batched_ex)

ANY(axpy) ANY(copy) ANY(dgmm) ANY(gbmv) ANY(geam) ANY(gemm) ANY(gemmt) ANY(gemv) ANY(rot) ANY(rotg) ANY(scal)
ANY(spr) ANY(swap) ANY(symm) ANY(symv) ANY(syr) ANY(syr2) ANY(syr2k) ANY(syrk) ANY(syrkx) ANY(tbmv) ANY(tbsv)
ANY(tpmv) ANY(tpsv) ANY(trmm) ANY(trmv) ANY(trsm) ANY(trsv) ANY(trtri)
REAL(asum) REAL(dot) REAL(ger) REAL(nrm2) REAL(rotm) REAL(rotmg) REAL(sbmv) REAL(spmv) REAL(spr2)
COMPLEX(dotc) COMPLEX(dotu) COMPLEX(gerc) COMPLEX(geru) COMPLEX(hbmv) COMPLEX(hemm) COMPLEX(hemv) COMPLEX(her)
COMPLEX(her2) COMPLEX(her2k) COMPLEX(herk) COMPLEX(herkx) COMPLEX(hpmv) COMPLEX(hpr) COMPLEX(hpr2)
MIXED(axpy) MIXED(dot) MIXED(dotc) MIXED(geam) MIXED(gemm) MIXED(nrm2) MIXED(rot) MIXED(scal) MIXED(syrk) MIXED(trsm)
BLAS(isamax) BLAS(idamax) BLAS(icamax) BLAS(izamax) BLAS(isamin) BLAS(idamin) BLAS(icamin) BLAS(izamin)
BLAS(scasum) BLAS(dzasum) BLAS(scnrm2) BLAS(dznrm2) BLAS(csrot) BLAS(zdrot) BLAS(csscal) BLAS(zdscal)
BLAS(haxpy) BLAS(hdot) BLAS(bfdot) BLAS(hgemm) BLAS(hshgemv) BLAS(hssgemv) BLAS(tssgemv) BLAS(tstgemv)

#undef BLAS
#define BLAS(name) BATCHES(rocsolver_##name)

ANY(bdsqr) ANY(gebd2) ANY(gebrd) ANY(gelq2) ANY(gelqf) ANY(gels) ANY(geql2) ANY(geqlf) ANY(geqr2) ANY(geqrf)
ANY(gerq2) ANY(gerqf) ANY(gesdd) ANY(gesv) ANY(gesvd) ANY(getf2) ANY(getf2_npvt) ANY(getrf) ANY(getrf_npvt)
ANY(getri) ANY(getri_npvt) ANY(getri_outofplace) ANY(getrs) ANY(labrd) ANY(larf) ANY(larfb) ANY(larfg) ANY(larft)
ANY(laswp) ANY(latrd) ANY(lauum) ANY(posv) ANY(potf2) ANY(potrf) ANY(potri) ANY(potrs) ANY(stedc) ANY(steqr)
ANY(sytf2) ANY(sytrf) ANY(trtri) ANY(gels_outofplace) ANY(gesv_outofplace) ANY(getrf_info32) ANY(potrf_info32)
ANY(gesvdj) ANY(gesvdj_notransv) ANY(gesvdx) ANY(geblttrf_npvt) ANY(geblttrs_npvt)
REAL(orgbr) REAL(orglq) REAL(orgql) REAL(orgqr) REAL(orgtr) REAL(ormbr) REAL(ormlq) REAL(ormql) REAL(ormqr)
REAL(ormtr) REAL(sterf) REAL(syev) REAL(syevd) REAL(syevdj) REAL(syevdx) REAL(syevj) REAL(syevx) REAL(sygst)
REAL(sygv) REAL(sygvd) REAL(sygvdj) REAL(sygvdx) REAL(sygvj) REAL(sygvx) REAL(sytrd)
COMPLEX(ungbr) COMPLEX(unglq) COMPLEX(ungql) COMPLEX(ungqr) COMPLEX(ungtr) COMPLEX(unmbr) COMPLEX(unmlq)
COMPLEX(unmql) COMPLEX(unmqr) COMPLEX(unmtr) COMPLEX(heev) COMPLEX(heevd) COMPLEX(heevdj) COMPLEX(heevdx)
COMPLEX(heevj) COMPLEX(heevx) COMPLEX(hegst) COMPLEX(hegv) COMPLEX(hegvd) COMPLEX(hegvdj) COMPLEX(hegvdx)
COMPLEX(hegvj) COMPLEX(hegvx) COMPLEX(hetrd)
