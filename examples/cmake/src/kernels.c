#include "kernels.h"

void saxpy(size_t n, float a, const float *x, float *y) {
  for (size_t i = 0; i < n; i++)
    y[i] += a * x[i];
}

float dot(size_t n, const float *x, const float *y) {
  float sum = 0;
  for (size_t i = 0; i < n; i++)
    sum += x[i] * y[i];
  return sum;
}
