// The filter's prediction: carries Gaussian states over one substep of length h. It is included
// once for each Highway target.
//
// The mean follows V by the classical Runge-Kutta rule, plus the curvature term
// c = sum_jk P_jk d^2V / dz_j dz_k / 2. The covariance becomes Phi P Phi' + Q, with Phi = exp(J h)
// and Q the integral of exp(J s) 2 D exp(J s)' over the substep. J, c and D are averages over
// sigma points of the state at the middle of the substep.
#if defined(DRIFTFIELD_FILTERING_PROPAGATOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DRIFTFIELD_FILTERING_PROPAGATOR_INL_H_
#undef DRIFTFIELD_FILTERING_PROPAGATOR_INL_H_
#else
#define DRIFTFIELD_FILTERING_PROPAGATOR_INL_H_
#endif

#include <cmath>
#include <memory>

#include "core/filtering/filter_state.h"
#include "core/filtering/layout_dispatch.h"
#include "core/numerics/lane_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {

// kLayout is the model's layout, or kRuntimeLayout.
template <StateLayout kLayout>
class Propagator {
 public:
  // Both must outlive it.
  Propagator(const StateSpaceModel& model, const LaneGroup& group)
      : model_(model),
        group_(group),
        layout_(model.layout()),
        loop_(group.lane_count, layout_.size()),
        evaluator_(model.make_evaluator()),
        min_pivots_((kMinRelativeSpread * model.prior_sd).cwiseAbs2()),
        colored_rates_(model.colored_noise.correlation_time.cwiseInverse()) {
    const Index lanes = group.lane_count;
    const Index d = layout_.coordinate_count;
    const Index r = layout_.input_count();
    slopes_.setZero(lanes, d * r);
    white_noise_rate_.setZero(lanes, d * d);
    stage_state_.resize(lanes, layout_.size());
    mean_rates_.resize(lanes, layout_.size());
    stage_drift_.resize(lanes, d);
    curvature_.resize(lanes, d);
    stage_inputs_.resize(lanes, r + group.covariate_count);
    sigma_inputs_.resize(lanes * (2 * r + 1), stage_inputs_.cols());
    sigma_values_.resize(sigma_inputs_.rows(), d);
  }

  HWY_INLINE StateLayout layout() const { return kLayout == kRuntimeLayout ? layout_ : kLayout; }

  // Updates `mean` (n x 1) and `covariance` (n x n), and fills `out`.
  void Propagate(Index tick, const Batch& mean, const Batch& covariance, const Linearization& out) {
    durations_ = group_.durations[tick].data;
    inverse_exposures_ = group_.inverse_exposures[tick].data;
    for (Index i = layout().average_begin(); i < layout().size(); ++i)
      mean(i) *= group_.continues_exposure[tick](0);
    for (Index k = 0, r = layout().input_count(); k < group_.covariate_count; ++k) {
      out.midpoint(r + k) = group_.InterpolateCovariate(tick, k, 0.5);
      sigma_inputs_.col(r + k) = out.midpoint(r + k).replicate(2 * r + 1, 1);
    }

    EvaluateStageDrift(tick, 0, mean.data);
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      CompleteStage(lanes, 0, lanes.Load(stage_drift_.data(), layout().coordinate_count), mean);
    });
    EvaluateStageDrift(tick, 0.5, stage_state_.data());
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      const LaneMatrix midpoint =
          CompleteStage(lanes, 1, lanes.Load(stage_drift_.data(), layout().coordinate_count), mean);
      StoreSigmaPoints(lanes, midpoint, FactorMidpointCovariance(lanes, covariance), out);
    });
    evaluator_->EvaluateDrift(sigma_inputs_, sigma_values_);
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      CompleteStage(lanes, 2, LinearizeDrift(lanes, out), mean);
    });
    const bool updates_diffusion = tick == 0 || !evaluator_->HasConstantDiffusion();
    if (updates_diffusion) evaluator_->EvaluateDiffusion(sigma_inputs_, sigma_values_);
    EvaluateStageDrift(tick, 1, stage_state_.data());
    const double* continues_exposure = group_.continues_exposure[tick].data;
    loop_.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
      if (updates_diffusion) AverageDiffusion(lanes);
      const LaneMatrix end =
          CompleteStage(lanes, 3, lanes.Load(stage_drift_.data(), layout().coordinate_count), mean);
      CompleteSubstep(lanes, end, lanes.Read(continues_exposure), mean, covariance, out);
    });
  }

 private:
  // Of an input's prior standard deviation. It turns the sigma points of an exactly known input
  // into a finite difference.
  static constexpr double kMinRelativeSpread = 1e-4;

  // `state` is that after `fraction` of the tick.
  void EvaluateStageDrift(Index tick, double fraction, const double* state) {
    const Eigen::Map<const Matrix> inputs(state, group_.lane_count, layout().input_count());
    if (group_.covariate_count == 0) return evaluator_->EvaluateDrift(inputs, stage_drift_);
    stage_inputs_.leftCols(inputs.cols()) = inputs;
    for (Index k = 0; k < group_.covariate_count; ++k)
      stage_inputs_.col(inputs.cols() + k) = group_.InterpolateCovariate(tick, k, fraction);
    evaluator_->EvaluateDrift(stage_inputs_, stage_drift_);
  }

  // Takes V at the state of a Runge-Kutta stage. Returns the next stage's state or, after the last
  // stage, that at the end of the substep.
  HWY_INLINE LaneMatrix CompleteStage(LaneWorkspace& lanes, int stage, const LaneMatrix& drift,
                                      const Batch& mean) {
    const StateLayout shape = layout();
    const Index d = shape.coordinate_count;
    const LaneMatrix start = lanes.Load(mean.data, shape.size());
    const LaneMatrix state = stage == 0 ? start : lanes.Load(stage_state_.data(), shape.size());
    const Vec weight = Splat(stage == 0 || stage == 3 ? 1. / 6 : 1. / 3);
    const Vec step = Splat(stage < 2 ? 0.5 : 1) * lanes.Read(durations_);
    const auto compute_rate = [&](Index i) DRIFTFIELD_INLINE_LAMBDA {
      if (i >= shape.average_begin())
        return state(i - shape.average_begin()) * lanes.Read(inverse_exposures_);
      if (shape.order == 2) return i < d ? state(d + i) : drift(i - d);
      if (!shape.has_colored_noise) return drift(i);
      return i < d ? drift(i) + state(d + i) : state(i) * Splat(-colored_rates_[i - d]);
    };
    const LaneMatrix next =
        lanes.Generate(shape.size(), 1, [&](Index i, Index) DRIFTFIELD_INLINE_LAMBDA {
          const Vec rate = compute_rate(i);
          const Vec mean_rate = stage == 0
                                    ? weight * rate
                                    : hn::MulAdd(weight, rate, lanes.Read(mean_rates_.data(), i));
          if (stage < 3) lanes.Write(mean_rate, mean_rates_.data(), i);
          return hn::MulAdd(step, stage < 3 ? rate : mean_rate, start(i));
        });
    if (stage < 3) lanes.Store(next, stage_state_.data());
    return next;
  }

  // The first `rows` rows of J times `duration`.
  HWY_INLINE LaneMatrix LoadScaledJacobian(LaneWorkspace& lanes, Index rows, Vec duration) const {
    const StateLayout shape = layout();
    const Index d = shape.coordinate_count;
    return lanes.Generate(rows, shape.size(), [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
      if (i >= shape.average_begin())
        return j == i - shape.average_begin() ? duration * lanes.Read(inverse_exposures_)
                                              : Splat(0);
      if (i >= shape.input_count())
        return i == j ? duration * Splat(-colored_rates_[i - d]) : Splat(0);
      if (i >= shape.forced_begin() && j < shape.input_count())
        return duration * lanes.Read(slopes_.data(), i - shape.forced_begin() + j * d);
      return j == d + i && j < shape.average_begin() ? duration : Splat(0);
    });
  }

  // To first order in h, with the previous substep's J and D.
  HWY_INLINE LaneMatrix FactorMidpointCovariance(LaneWorkspace& lanes, const Batch& covariance) {
    const Index n = layout().size();
    const Index r = layout().input_count();
    const Index forced = layout().forced_begin();
    const Vec half_duration = Splat(0.5) * lanes.Read(durations_);
    const LaneMatrix half_step = LoadScaledJacobian(lanes, r, half_duration);
    for (Index i = 0; i < r; ++i) half_step(i, i) += Splat(1);
    const LaneMatrix product = lanes.Multiply(half_step, lanes.Load(covariance.data, n, n));
    const LaneMatrix spread = lanes.Generate(r, r, [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
      if (i < j) return Splat(0);
      const Vec entry = ComputeProductEntry(product, half_step.Transpose(), i, j);
      if (j < forced) return entry;
      const Index index = i - forced + (j - forced) * (r - forced);
      return hn::MulAdd(half_duration, lanes.Read(white_noise_rate_.data(), index), entry);
    });
    FactorCholesky(spread, min_pivots_.data());
    return spread;
  }

  // Points 2k + 1 and 2k + 2 lie to either side of point 0, along column k of `spread`.
  HWY_INLINE void StoreSigmaPoints(LaneWorkspace& lanes, const LaneMatrix& midpoint,
                                   const LaneMatrix& spread, const Linearization& out) {
    const Index r = layout().input_count();
    lanes.Store(midpoint.Slice(0, 0, r, 1), out.midpoint.data);
    lanes.Store(spread, out.spread.data);
    lanes.Store(
        lanes.Generate(2 * r + 1, r,
                       [&](Index point, Index j) DRIFTFIELD_INLINE_LAMBDA {
                         if (point == 0) return midpoint(j);
                         const double radius = point % 2 == 1 ? kSigmaRadius : -kSigmaRadius;
                         return hn::MulAdd(Splat(radius), spread(j, (point - 1) / 2), midpoint(j));
                       }),
        sigma_inputs_.data());
  }

  // One row a sigma point, and one column a coordinate.
  HWY_INLINE LaneMatrix LoadSigmaValues(LaneWorkspace& lanes) const {
    return lanes.Load(sigma_values_.data(), 2 * layout().input_count() + 1,
                      layout().coordinate_count);
  }

  // The mean over the sigma points of column `i`, minus its central value.
  static HWY_INLINE Vec ComputeMeanOffset(const LaneMatrix& values, Index i) {
    Vec sum = Splat(static_cast<double>(1 - values.rows)) * values(0, i);
    for (Index point = 1; point < values.rows; ++point) sum += values(point, i);
    return Splat(kSigmaWeight) * sum;
  }

  // Sets the curvature term and J from V at the sigma points. Returns V at the central one.
  HWY_INLINE LaneMatrix LinearizeDrift(LaneWorkspace& lanes, const Linearization& out) {
    // The expansion of exp(J h) is unstable beyond this, which a rare stiff state may reach.
    constexpr double kMaxDecayPerSubstep = 2;
    const Index d = layout().coordinate_count;
    const Index r = layout().input_count();
    const LaneMatrix values = LoadSigmaValues(lanes);
    const LaneMatrix slopes = lanes.Generate(d, r, [&](Index i, Index k) DRIFTFIELD_INLINE_LAMBDA {
      return Splat(0.5 / kSigmaRadius) * (values(2 * k + 1, i) - values(2 * k + 2, i));
    });
    DivideByLowerTriangular(lanes.Load(out.spread.data, r, r), slopes);
    const Vec min_slope = Splat(-kMaxDecayPerSubstep) / (lanes.Read(durations_) + Splat(1e-300));
    for (Index i = 0; i < d; ++i) {
      slopes(i, r - d + i) = ClampBelow(slopes(i, r - d + i), min_slope);
      lanes.Write(ComputeMeanOffset(values, i), curvature_.data(), i);
    }
    lanes.Store(slopes, slopes_.data());
    return values.Slice(0, 0, 1, d).Transpose();
  }

  // Sets 2 D from its diagonal at the sigma points.
  HWY_INLINE void AverageDiffusion(LaneWorkspace lanes) {
    const Index d = layout().coordinate_count;
    const LaneMatrix values = LoadSigmaValues(lanes);
    const LaneMatrix rates = lanes.Generate(d, 1, [&](Index i, Index) DRIFTFIELD_INLINE_LAMBDA {
      // Unbounded, a convex D and the state's variance could raise each other without end.
      const Vec bound = Splat(0.3) * values(0, i);
      const Vec offset =
          ClampAbove(ClampBelow(ComputeMeanOffset(values, i), hn::Neg(bound)), bound);
      return Splat(2 * model_.diffusion_factors[i]) * (values(0, i) + offset);
    });
    const LaneMatrix roots = lanes.Generate(
        d, 1, [&](Index i, Index) DRIFTFIELD_INLINE_LAMBDA { return hn::Sqrt(rates(i)); });
    lanes.Store(lanes.Generate(d, d,
                               [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
                                 return i == j ? rates(i)
                                               : Splat(model_.noise_correlation(i, j)) *
                                                     (roots(i) * roots(j));
                               }),
                white_noise_rate_.data());
  }

  // Z = J h and its powers.
  struct Powers {
    LaneMatrix first, second, third, fourth;

    // Entry (i, j) of the sum over k = 0..4 of coefficients[k] Z^k.
    HWY_INLINE Vec Sum(const double (&coefficients)[5], Index i, Index j) const {
      Vec sum =
          hn::MulAdd(Splat(coefficients[1]), first(i, j), Splat(i == j ? coefficients[0] : 0));
      sum = hn::MulAdd(Splat(coefficients[2]), second(i, j), sum);
      sum = hn::MulAdd(Splat(coefficients[3]), third(i, j), sum);
      return hn::MulAdd(Splat(coefficients[4]), fourth(i, j), sum);
    }
  };

  // Adds the term of Q at the quadrature node `s` in [0, 1] to the lower triangle of `covariance`.
  // Quadrature keeps Q positive semi-definite.
  HWY_INLINE void AddProcessNoise(LaneWorkspace lanes, const Powers& powers, double s,
                                  double weight, const LaneMatrix& covariance) const {
    const StateLayout shape = layout();
    const Index n = shape.size();
    const Index d = shape.coordinate_count;
    const LaneMatrix response =
        lanes.Generate(n, shape.noise_count(), [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
          return powers.Sum({1, s, s * s / 2, s * s * s / 6, s * s * s * s / 24}, i,
                            shape.forced_begin() + j);
        });
    const LaneMatrix white_rate = lanes.Load(white_noise_rate_.data(), d, d);
    const Vec duration = Splat(weight) * lanes.Read(durations_);
    const LaneMatrix weighted =
        lanes.Generate(n, shape.noise_count(), [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
          if (j < d)
            return duration * ComputeProductEntry(response.Slice(0, 0, n, d), white_rate, i, j);
          return duration * response(i, j) *
                 Splat(2 * colored_rates_[j - d] * model_.colored_noise.variance[j - d]);
        });
    for (Index j = 0; j < n; ++j) {
      for (Index i = j; i < n; ++i)
        covariance(i, j) += ComputeProductEntry(weighted, response.Transpose(), i, j);
    }
  }

  // Phi = sum Z^k / k!, and the forcing is h sum Z^k / (k + 1)! on the forced columns.
  HWY_INLINE void CompleteSubstep(LaneWorkspace& lanes, const LaneMatrix& end,
                                  Vec continues_exposure, const Batch& mean,
                                  const Batch& covariance, const Linearization& out) const {
    const StateLayout shape = layout();
    const Index n = shape.size();
    const Index d = shape.coordinate_count;
    const Vec duration = lanes.Read(durations_);
    const LaneMatrix first = LoadScaledJacobian(lanes, n, duration);
    const LaneMatrix second = lanes.Multiply(first, first);
    const Powers powers{first, second, lanes.Multiply(second, first),
                        lanes.Multiply(second, second)};
    const LaneMatrix transition =
        lanes.Generate(n, n, [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
          const Vec entry = powers.Sum({1, 1, 1. / 2, 1. / 6, 1. / 24}, i, j);
          return j < shape.average_begin() ? entry : continues_exposure * entry;
        });
    const LaneMatrix forcing = lanes.Generate(n, d, [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
      return duration * powers.Sum({1, 1. / 2, 1. / 6, 1. / 24, 0}, i, shape.forced_begin() + j);
    });
    lanes.Store(transition, out.transition.data);
    lanes.Store(forcing, out.forcing.data);
    const LaneMatrix curvature = lanes.Load(curvature_.data(), d);
    for (Index i = 0; i < n; ++i)
      lanes.Write(end(i) + ComputeProductEntry(forcing, curvature, i, 0), mean.data, i);
    for (Index i = 0; i < d; ++i) {
      lanes.Write(Splat(0.5) * lanes.Read(white_noise_rate_.data(), i * (d + 1)),
                  out.diffusion.data, i);
    }

    const LaneMatrix product = lanes.Multiply(transition, lanes.Load(covariance.data, n, n));
    const LaneMatrix lower = lanes.Generate(n, n, [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
      return i < j ? Splat(0) : ComputeProductEntry(product, transition.Transpose(), i, j);
    });
    // Gauss-Legendre. Each integration between the noise and the observed entry needs a node more.
    if (shape.has_exposure) {
      AddProcessNoise(lanes, powers, 0.11270166537925831, 5.0 / 18, lower);
      AddProcessNoise(lanes, powers, 0.5, 8.0 / 18, lower);
      AddProcessNoise(lanes, powers, 0.88729833462074169, 5.0 / 18, lower);
    } else {
      AddProcessNoise(lanes, powers, 0.21132486540518713, 0.5, lower);
      AddProcessNoise(lanes, powers, 0.78867513459481287, 0.5, lower);
    }
    // Exactly symmetric, since an update does not damp the antisymmetric part of rounding errors.
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < n; ++i)
        lanes.Write(i < j ? lower(j, i) : lower(i, j), covariance.data, i + j * n);
    }
  }

  const StateSpaceModel& model_;
  const LaneGroup& group_;
  StateLayout layout_;
  LaneLoop<kLayout.size()> loop_;
  std::unique_ptr<SdeEvaluator> evaluator_;
  Vector min_pivots_;
  Vector colored_rates_;  // 1 / tau.

  // Of the current tick.
  const double* durations_ = nullptr;
  const double* inverse_exposures_ = nullptr;

  // The matrices below have one row a lane. These two hold the previous substep's values until the
  // sigma points are evaluated.
  Matrix slopes_;            // d x r: dV / dz.
  Matrix white_noise_rate_;  // d x d: 2 D.

  Matrix mean_rates_;  // The Runge-Kutta rule's weighted sum of the stages so far.
  Matrix stage_state_, stage_inputs_, stage_drift_, curvature_;
  Matrix sigma_inputs_, sigma_values_;  // The lanes of each sigma point, one point after another.
};

}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
