#include "core/residuals/residual_simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/residuals/residual_simd.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// a / b where b is positive, and 0 elsewhere.
HWY_INLINE Vec DivideWherePositive(Vec a, Vec b) {
  return hn::IfThenElseZero(IsPositive(b), hn::Div(a, b));
}

void InvertTimeStepsImpl(const double* time_steps, Index row_count, double* inverse_time_steps) {
  for (Index i = 0; i < row_count; i += kLanes) {
    StorePartial(DivideWherePositive(Splat(1), LoadPartial(time_steps + i, row_count - i)),
                 inverse_time_steps + i, row_count - i);
  }
}

void ComputeIncrementsImpl(const double* states, const double* inverse_time_steps, Index row_count,
                           double* increments) {
  for (Index i = 0; i < row_count; i += kLanes) {
    const Index remaining = row_count - i;
    const Vec increment =
        hn::Sub(LoadPartial(states + i + 1, remaining - 1), LoadPartial(states + i, remaining));
    StorePartial(
        hn::IfThenElseZero(IsPositive(LoadPartial(inverse_time_steps + i, remaining)), increment),
        increments + i, remaining);
  }
}

void ComputeQuadratureResidualsImpl(const residual_simd::QuadratureColumns& columns,
                                    Index row_count) {
  for (Index i = 0; i < row_count; i += kLanes) {
    const Index remaining = row_count - i;
    const Vec slope = hn::Mul(LoadPartial(columns.increments + i, remaining),
                              LoadPartial(columns.inverse_time_steps + i, remaining));
    StorePartial(hn::Sub(slope, LoadPartial(columns.drift_residuals + i, remaining)),
                 columns.drift_residuals + i, remaining);
    StorePartial(hn::Sub(slope, LoadPartial(columns.innovations + i, remaining)),
                 columns.innovations + i, remaining);
    const Vec half_step = hn::Mul(LoadPartial(columns.time_steps + i, remaining), Splat(0.5));
    StorePartial(hn::MulAdd(half_step, LoadPartial(columns.drift + i, remaining),
                            LoadPartial(columns.states + i, remaining)),
                 columns.evaluation_points + i, remaining);
  }
}

double ComputeWeightsImpl(const residual_simd::WeightColumns& columns, Index row_count) {
  Vec max_innovation = Splat(0);
  for (Index i = 0; i < row_count; i += kLanes) {
    const Index remaining = row_count - i;
    const Vec inverse_step = LoadPartial(columns.inverse_time_steps + i, remaining);
    const Vec twice_inverse_step = hn::Add(inverse_step, inverse_step);
    const Vec process_variance =
        hn::Mul(twice_inverse_step, LoadPartial(columns.diffusion + i, remaining));
    const Vec measurement_variance = columns.measurement_variance != nullptr
                                         ? LoadPartial(columns.measurement_variance + i, remaining)
                                         : Splat(0);
    const Vec weight =
        DivideWherePositive(Splat(1), hn::MulAdd(hn::Mul(twice_inverse_step, inverse_step),
                                                 measurement_variance, process_variance));
    const Vec root_weight = hn::Sqrt(weight);
    const Vec innovation = hn::Mul(LoadPartial(columns.innovations + i, remaining), root_weight);
    StorePartial(weight, columns.weights + i, remaining);
    StorePartial(innovation, columns.innovations + i, remaining);
    StorePartial(hn::Mul(root_weight, inverse_step), columns.measurement_sensitivities + i,
                 remaining);
    StorePartial(hn::Mul(innovation, innovation), columns.normalized_squared_residuals + i,
                 remaining);
    StorePartial(hn::Mul(weight, process_variance), columns.process_variance_fractions + i,
                 remaining);
    max_innovation = hn::Max(max_innovation, hn::Abs(innovation));
  }
  return hn::GetLane(hn::MaxOfLanes(kTag, max_innovation));
}

void AddMomentSumsImpl(const residual_simd::MomentColumns& columns, Index row_count,
                       Index pair_count, double* sums) {
  using namespace residual_simd;
  static_assert(kBatchSize % kLanes == 0);
  Vec total[kSumCount];
  DRIFTFIELD_UNROLL
  for (Vec& sum : total) sum = Splat(0);
  double* batch = columns.batches;
  for (Index first = 0; first < row_count; first += kBatchSize, batch += 3) {
    Vec counts = Splat(0);
    Vec residual_sum = Splat(0);
    Vec square_sum = Splat(0);
    for (Index i = first; i < first + kBatchSize && i < row_count; i += kLanes) {
      const Index remaining = row_count - i;
      const Vec weight = LoadPartial(columns.weights + i, remaining);
      const auto is_used = IsPositive(weight);
      const Vec residual =
          hn::Mul(LoadPartial(columns.drift_residuals + i, remaining), hn::Sqrt(weight));
      const Vec square = LoadPartial(columns.normalized_squared_residuals + i, remaining);
      const Vec fraction = LoadPartial(columns.process_variance_fractions + i, remaining);
      const Vec increment =
          hn::IfThenElseZero(is_used, LoadPartial(columns.increments + i, remaining));
      const Vec innovation = LoadPartial(columns.innovations + i, remaining);
      const Vec sensitivity = LoadPartial(columns.measurement_sensitivities + i, remaining);
      const Vec prediction_error =
          hn::IfThenElseZero(is_used, DivideWherePositive(innovation, sensitivity));
      counts = hn::Add(counts, hn::IfThenElseZero(is_used, Splat(1)));
      residual_sum = hn::Add(residual_sum, residual);
      square_sum = hn::Add(square_sum, square);
      total[kSquaredResiduals] = hn::MulAdd(residual, residual, total[kSquaredResiduals]);
      total[kNormalizedFourthPowers] = hn::MulAdd(square, square, total[kNormalizedFourthPowers]);
      total[kVarianceExcess] =
          hn::MulAdd(fraction, hn::Sub(square, Splat(1)), total[kVarianceExcess]);
      total[kSquaredProcessFractions] =
          hn::MulAdd(fraction, fraction, total[kSquaredProcessFractions]);
      total[kSquaredIncrements] = hn::MulAdd(increment, increment, total[kSquaredIncrements]);
      total[kSquaredPredictionErrors] =
          hn::MulAdd(prediction_error, prediction_error, total[kSquaredPredictionErrors]);

      const Vec product =
          hn::Mul(innovation, LoadPartial(columns.innovations + i + 1, pair_count - i));
      const Vec sensitivity_product = hn::Mul(
          sensitivity, LoadPartial(columns.measurement_sensitivities + i + 1, pair_count - i));
      const Vec is_pair = hn::IfThenElseZero(IsPositive(sensitivity_product), Splat(1));
      total[kPairCount] = hn::Add(total[kPairCount], is_pair);
      total[kSquaredInnovations] =
          hn::MulAdd(hn::Mul(is_pair, innovation), innovation, total[kSquaredInnovations]);
      total[kProducts] = hn::Add(total[kProducts], product);
      total[kSquaredProducts] = hn::MulAdd(product, product, total[kSquaredProducts]);
      total[kSensitivityWeightedProducts] =
          hn::MulAdd(product, sensitivity_product, total[kSensitivityWeightedProducts]);
      total[kSquaredSensitivityProducts] =
          hn::MulAdd(sensitivity_product, sensitivity_product, total[kSquaredSensitivityProducts]);
    }
    total[kCount] = hn::Add(total[kCount], counts);
    total[kNormalizedSquares] = hn::Add(total[kNormalizedSquares], square_sum);
    batch[0] = SumLanes(counts);
    batch[1] = SumLanes(residual_sum);
    batch[2] = SumLanes(square_sum);
  }
  DRIFTFIELD_UNROLL
  for (int k = 0; k < kSumCount; ++k) sums[k] += SumLanes(total[k]);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(InvertTimeStepsImpl);
HWY_EXPORT(ComputeIncrementsImpl);
HWY_EXPORT(ComputeQuadratureResidualsImpl);
HWY_EXPORT(ComputeWeightsImpl);
HWY_EXPORT(AddMomentSumsImpl);

void residual_simd::InvertTimeSteps(const double* time_steps, Index row_count,
                                    double* inverse_time_steps) {
  HWY_DYNAMIC_DISPATCH(InvertTimeStepsImpl)(time_steps, row_count, inverse_time_steps);
}

void residual_simd::ComputeIncrements(const double* states, const double* inverse_time_steps,
                                      Index row_count, double* increments) {
  HWY_DYNAMIC_DISPATCH(ComputeIncrementsImpl)(states, inverse_time_steps, row_count, increments);
}

void residual_simd::ComputeQuadratureResiduals(const QuadratureColumns& columns, Index row_count) {
  HWY_DYNAMIC_DISPATCH(ComputeQuadratureResidualsImpl)(columns, row_count);
}

double residual_simd::ComputeWeights(const WeightColumns& columns, Index row_count) {
  return HWY_DYNAMIC_DISPATCH(ComputeWeightsImpl)(columns, row_count);
}

void residual_simd::AddMomentSums(const MomentColumns& columns, Index row_count, Index pair_count,
                                  double* sums) {
  HWY_DYNAMIC_DISPATCH(AddMomentSumsImpl)(columns, row_count, pair_count, sums);
}

}  // namespace driftfield
#endif
