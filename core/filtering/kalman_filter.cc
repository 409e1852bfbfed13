#include "core/filtering/kalman_filter.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/filtering/kalman_filter.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/filtering/propagator-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// Of a coordinate's prior standard deviation. It keeps innovation variances above rounding.
constexpr double kMinRelativeMeasurementSd = 1e-7;
// Of the prior variance: the limit to which an outlier may raise an input's variance.
constexpr double kMaxRelativeVariance = 4;
// Of the prior variance: a prediction with more has diverged.
constexpr double kDivergedRelativeVariance = 1e8;

template <StateLayout kLayout>
class KalmanFilter {
 public:
  static void Run(const StateSpaceModel& model, const LaneGroup& group,
                  const FilterOptions& options, FilterRun& run) {
    KalmanFilter(model, group, options, run).RunTicks();
  }

 private:
  KalmanFilter(const StateSpaceModel& model, const LaneGroup& group, const FilterOptions& options,
               FilterRun& run)
      : model_(model),
        group_(group),
        options_(options),
        run_(run),
        propagator_(model, group),
        loop_(group.lane_count, layout().size()),
        prior_variances_(model.prior_sd.cwiseAbs2()),
        prior_(MakePriorState(model, group)),
        state_(prior_) {}

  void RunTicks() {
    for (Index tick = 0; tick < group_.tick_count; ++tick) {
      const Index slot = options_.keeps_states ? tick : 0;
      const Linearization linearization{run_.transitions[slot], run_.forcings[slot],
                                        run_.midpoints[slot], run_.spreads[slot],
                                        run_.diffusions[slot]};
      propagator_.Propagate(tick, *state_.mean, *state_.covariance, linearization);
      if (HasDivergedLane()) ResetDivergedLanes(linearization);
      if (options_.keeps_states) Predict(tick);
      for (Index j = 0; j < layout().coordinate_count; ++j) Update(tick, j, run_.gains[slot]);
      if (options_.initial_means != nullptr) SetInitialStates(group_, options_, tick, state_);
      if (!options_.keeps_states) continue;
      run_.means[tick].AsMatrix() = state_.mean.storage();
      run_.covariances[tick].AsMatrix() = state_.covariance.storage();
    }
  }

  HWY_INLINE StateLayout layout() const { return propagator_.layout(); }

  HWY_INLINE Vec ReadMean(const LaneWorkspace& lanes, Index i) const {
    return lanes.Read(state_.mean.storage().data(), i);
  }
  HWY_INLINE Vec ReadVariance(const LaneWorkspace& lanes, Index i) const {
    return lanes.Read(state_.covariance.storage().data(), i * (layout().size() + 1));
  }

  // Sets `is_valid_`.
  bool HasDivergedLane() {
    bool has_diverged = false;
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      auto is_valid = hn::FirstN(kTag, kLanes);
      for (Index i = 0; i < layout().input_count(); ++i) {
        const Vec max_variance = Splat(kDivergedRelativeVariance * prior_variances_[i]);
        is_valid = hn::And(hn::And(is_valid, hn::Abs(ReadVariance(lanes, i)) <= max_variance),
                           hn::And(ReadMean(lanes, i) >= Splat(model_.min_inputs[i]),
                                   ReadMean(lanes, i) <= Splat(model_.max_inputs[i])));
      }
      lanes.Write(hn::IfThenElseZero(is_valid, Splat(1)), is_valid_.data());
      has_diverged |= !hn::AllTrue(kTag, is_valid);
    });
    return has_diverged;
  }

  void ResetDivergedLanes(const Linearization& linearization) {
    for (Index lane = 0; lane < group_.lane_count; ++lane) {
      if (is_valid_[lane] == 0) ResetLane(layout(), prior_, lane, linearization, state_);
    }
  }

  // With `reads_first_value`, a segment's first value sets the level, of which the prior says
  // little.
  HWY_INLINE Vec ComputeMeasurementVariance(const LaneWorkspace& lanes, Index tick, Index j,
                                            bool reads_first_value) const {
    const MeasurementModel& measurement = model_.measurement;
    const Index column = tick * layout().coordinate_count + j;
    const double floor =
        kMinRelativeMeasurementSd * kMinRelativeMeasurementSd * prior_variances_[j];
    const Vec variance = hn::MulAdd(Splat(measurement.error_scale[j] * measurement.error_scale[j]),
                                    lanes.Read(group_.error_variances.storage().data(), column),
                                    Splat(measurement.variance[j] + floor));
    if (measurement.relative_variance[j] == 0) return variance;
    const Index observed = layout().observed_begin() + j;
    const Vec value = lanes.Read(group_.values.storage().data(), column);
    const Vec mean = ReadMean(lanes, observed);
    const Vec squared_level = hn::IfThenElse(
        lanes.Read(group_.value_numbers.storage().data(), column) ==
            Splat(reads_first_value ? 1 : -1),
        value * value, hn::MulAdd(mean, mean, ClampBelow(ReadVariance(lanes, observed), Splat(0))));
    return hn::MulAdd(Splat(measurement.relative_variance[j]), squared_level, variance);
  }

  void Predict(Index tick) {
    double* means = run_.predicted_means[tick].data;
    double* variances = run_.predicted_variances[tick].data;
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      for (Index j = 0; j < layout().coordinate_count; ++j) {
        const Index observed = layout().observed_begin() + j;
        lanes.Write(ReadMean(lanes, observed), means, j);
        lanes.Write(ClampBelow(ReadVariance(lanes, observed), Splat(0)) +
                        ComputeMeasurementVariance(lanes, tick, j, /*reads_first_value=*/false),
                    variances, j);
      }
    });
  }

  void Update(Index tick, Index j, const Batch& gains) {
    const Index n = layout().size();
    const Index observed = layout().observed_begin() + j;
    const Index column = tick * layout().coordinate_count + j;
    double* mean = state_.mean.storage().data();
    double* covariance = state_.covariance.storage().data();
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      const Vec value_number = lanes.Read(group_.value_numbers.storage().data(), column);
      const Vec has_value = hn::Min(value_number, Splat(1));
      const Vec innovation = has_value * (lanes.Read(group_.values.storage().data(), column) -
                                          ReadMean(lanes, observed));
      const Vec variance = ClampBelow(ReadVariance(lanes, observed), Splat(0)) +
                           ComputeMeasurementVariance(lanes, tick, j, /*reads_first_value=*/true);
      const Vec robust_variance =
          ClampBelow(variance, innovation * innovation *
                                   Splat(1 / (kMaxInnovationZScore * kMaxInnovationZScore)));
      lanes.Write(innovation, run_.innovations.storage().data(), column);
      lanes.Write(variance, run_.variances.storage().data(), column);
      lanes.Write(robust_variance, run_.robust_variances.storage().data(), column);
      if (HWY_UNLIKELY(!hn::AllFalse(kTag, robust_variance > variance)))
        InflateCovariance(lanes, observed, robust_variance - variance, value_number);

      const Vec factor = has_value / robust_variance;
      const LaneMatrix cross = lanes.Generate(n, 1, [&](Index i, Index) DRIFTFIELD_INLINE_LAMBDA {
        return lanes.Read(covariance, i + observed * n);
      });
      for (Index i = 0; i < n; ++i) {
        const Vec gain = cross(i) * factor;
        lanes.Write(gain, gains.data, i + j * n);
        lanes.Write(hn::MulAdd(gain, innovation, lanes.Read(mean, i)), mean, i);
        for (Index k = 0; k < n; ++k) {
          lanes.Write(hn::NegMulAdd(gain, cross(k), lanes.Read(covariance, i + k * n)), covariance,
                      i + k * n);
        }
      }
    });
  }

  // Takes an outlier for a jump of the state, as far as that leaves the state plausible. The rest
  // of `excess` counts as measurement error.
  HWY_INLINE void InflateCovariance(const LaneWorkspace& lanes, Index observed, Vec excess,
                                    Vec value_number) {
    const Vec tiny = Splat(1e-300);
    const Vec full = Splat(1) + excess / ClampBelow(ReadVariance(lanes, observed), tiny);
    Vec factor = full;
    for (Index i = 0; i < layout().input_count(); ++i) {
      factor = ClampAbove(factor, Splat(kMaxRelativeVariance * prior_variances_[i]) /
                                      ClampBelow(ReadVariance(lanes, i), tiny));
    }
    factor = hn::IfThenElse(value_number == Splat(1), full, ClampBelow(factor, Splat(1)));
    double* covariance = state_.covariance.storage().data();
    for (Index k = 0; k < layout().size() * layout().size(); ++k)
      lanes.Write(factor * lanes.Read(covariance, k), covariance, k);
  }

  const StateSpaceModel& model_;
  const LaneGroup& group_;
  const FilterOptions& options_;
  FilterRun& run_;
  Propagator<kLayout> propagator_;
  LaneLoop<kLayout.size()> loop_;
  Vector prior_variances_;
  GaussianState prior_;
  GaussianState state_;
  Vector is_valid_ = Vector(group_.lane_count);  // 1 or 0.
};

void RunFilterImpl(const StateSpaceModel& model, const LaneGroup& group,
                   const FilterOptions& options, FilterRun& run) {
  RunLayoutKernel<KalmanFilter, kHasVectors>(model.layout(), model, group, options, run);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(RunFilterImpl);

FilterRun RunFilter(const StateSpaceModel& model, const LaneGroup& group,
                    const FilterOptions& options) {
  FilterRun run = AllocateFilterRun(model.layout(), group, options.keeps_states);
  HWY_DYNAMIC_DISPATCH(RunFilterImpl)(model, group, options, run);
  return run;
}

}  // namespace driftfield
#endif
