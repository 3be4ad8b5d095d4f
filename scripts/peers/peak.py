"""Measures the cores' peak rate, with a loop of nothing but multiply-adds in registers."""

import functools
import tempfile
from pathlib import Path

from programs import run

# Twelve independent sums keep two multiply-add units busy. The program prints FLOP/s, or 0 if it has no such product.
SOURCE = """
#include <immintrin.h>
#include <omp.h>
#include <stdio.h>
#if BF16 && defined __AVX512BF16__
typedef __m512 Vec;
#define STEP(sum) _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b)
#elif defined __AVX512F__
typedef __m512 Vec;
#define STEP(sum) _mm512_fmadd_ps(a, b, sum)
#else
typedef __m256 Vec;
#define STEP(sum) _mm256_fmadd_ps(a, b, sum)
#endif
int main(void) {
#if BF16 && !defined __AVX512BF16__
  return puts("0") < 0;
#endif
  const long turns = 300000000;
  const double start = omp_get_wtime();
#pragma omp parallel
  {
    Vec sums[12] = {0}, a = {1}, b = {1};
    __asm__("" : "+v"(a), "+v"(b));
    for (int i = 0; i < 12; ++i) __asm__ volatile("" : "+v"(sums[i]));
    for (long turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
      for (int i = 0; i < 12; ++i) sums[i] = STEP(sums[i]);
    }
    for (int i = 0; i < 12; ++i) __asm__ volatile("" : : "v"(sums[i]));
  }
  const double flops_of_a_step = sizeof(Vec) / sizeof(float) * (BF16 ? 4 : 2);
  printf("%g\\n", omp_get_max_threads() * 12.0 * turns * flops_of_a_step / (omp_get_wtime() - start));
}
"""


@functools.cache
def program_for(precision: str) -> tuple[tempfile.TemporaryDirectory[str], str]:
    """Returns the folder too, which keeps the program."""
    folder = tempfile.TemporaryDirectory()
    source, program = Path(folder.name, "peak.c"), f"{folder.name}/peak"
    source.write_text(SOURCE)
    run(["cc", "-O3", "-march=native", "-fopenmp", f"-DBF16={int(precision == 'bf16')}", str(source), "-o", program])
    return folder, program


def peak_flops(precision: str, cores: int) -> float:
    """Takes about a second. Needs x86-64."""
    return float(run(["env", f"OMP_NUM_THREADS={cores}", program_for(precision)[1]]).stdout)
