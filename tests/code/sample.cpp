// The source of sample.co, which lets tests read real code without ROCm. To remake it, here:
//     NULLGPU_ARCHS=gfx90a ../nullgpu/nullgpu hipcc rocm-6.4 sample.cpp -o sample.co -c -g -nogpuinc -nogpulib \
//         --cuda-device-only --no-gpu-bundle-output -fdebug-compilation-dir=.
struct Fields { const float* in; float* out; };

__attribute__((global)) void halve(Fields fields, int n) {
    int i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (i < n) fields.out[i] = fields.in[i] / 2;
}
