/* Calls ../dense.mlir. Every hart enters main, as with snRuntime. */
#include "dense.h"

enum { N = 256, K = 192 };
static double w[N][K], x[K], b[N], y[N];

static void barrier(void) { __asm__ volatile("fence\n csrr zero, 0x7c2" ::: "memory"); }

int main(void) {
  unsigned hart;
  __asm__("csrr %0, mhartid" : "=r"(hart));
  if (hart == 0) {
    for (int k = 0; k < K; k++) x[k] = k;
    for (int n = 0; n < N; n++) w[n][n % K] = 2, b[n] = -n;
  }
  barrier();

  /* With snRuntime, take DENSE_SCRATCH_BYTES from its TCDM allocator, aligned to 256 B. */
  void *scratch = (void *)0x10000000;
  int32_t status = dense(&w[0][0], x, b, y, scratch);
  barrier();

  if (status != 0 || hart != 0) return status;
  for (int n = 0; n < N; n++)
    if (y[n] != (n < K ? n : 0)) return 100;
  return 0;
}
