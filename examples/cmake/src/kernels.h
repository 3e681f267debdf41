#pragma once

#include <stddef.h>

/* y = a * x + y */
void saxpy(size_t n, float a, const float *x, float *y);

float dot(size_t n, const float *x, const float *y);
