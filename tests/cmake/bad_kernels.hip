// Kernels with the faults that code_objects_test.py looks for, to show that it finds them. The
// build adds one more: it flushes their subnormals.

#include <hip/hip_runtime.h>

extern "C" __global__ void narrow_loads(uint4* out, const unsigned* in) {
  out[threadIdx.x] = make_uint4(in[threadIdx.x], threadIdx.x, threadIdx.y, threadIdx.z);
}

extern "C" __global__ void narrow_stores(unsigned* out, const uint4* in) {
  const uint4 value = in[threadIdx.x];
  out[threadIdx.x] = value.x + value.y + value.z + value.w;
}

extern "C" __global__ void uses_scratch(uint4* out, const uint4* in, unsigned index) {
  volatile unsigned table[256];
  table[index] = threadIdx.x;
  out[threadIdx.x] = in[table[threadIdx.y]];
}

// Holds more values at once than a thread has registers.
extern "C" __global__ void spills(volatile unsigned* data) {
  unsigned values[300];
#pragma unroll
  for (unsigned& value : values) value = *data;
#pragma unroll
  for (const unsigned value : values) *data = value;
}
