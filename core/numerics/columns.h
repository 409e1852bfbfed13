// Arithmetic on whole columns, with SIMD instructions. `out` may be one of the inputs.
#pragma once

#include <span>

#include "driftfield/types.h"

namespace driftfield {

// out = (values - origin) factor.
void ShiftAndScale(const double* values, double origin, double factor, double* out, Index count);

// Limits each value to [min, max]. NaN stays NaN.
void ClampColumn(double* values, Index count, double min, double max);

// factor * values, times `weights` unless those are null.
struct Addend {
  double factor;
  const double* values;
  const double* weights = nullptr;
};

// out = the sum of the addends, in their order.
void SumColumns(std::span<const Addend> addends, double* out, Index count);

// out = the product of the columns `factors`, or 1 if there are none.
void MultiplyColumns(std::span<const double* const> factors, double* out, Index count);

struct Range {
  double min;
  double max;
};

// `rows` must be at least 1.
Range ComputeRange(const double* values, Index rows);

// floor((values - origin) scale), clamped to [0, last].
void ComputeBinIndices(const double* values, Index rows, double origin, double scale, int last,
                       int* bins);

// The rules of StepMeans for equal steps. Rows with an incomplete stencil are left unchanged.
void ComputeUniformStepMeans(const double* values, Index rows, double* forward, double* centred);

}  // namespace driftfield
