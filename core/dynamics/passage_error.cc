#include "core/dynamics/passage_error.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/model/posterior_sampler.h"
#include "core/numerics/distributions.h"
#include "core/numerics/order_statistics.h"

namespace driftfield {
namespace {

constexpr Index kMinDrawPairs = 4;
constexpr Index kMaxDrawPairs = 128;
constexpr Index kPathsPerPassageDraw = 32;
constexpr Index kMaxPathsPerPassageDraw = 128;

// The logarithm of a mean time, and each path's first-order contribution to its error.
struct LogMeanTime {
  double value;
  Eigen::ArrayXd influences;
};

// The time at risk over the number of arrivals: the mean if all arrive, and otherwise the
// maximum-likelihood estimate for an exponential time.
LogMeanTime EstimateLogMeanTime(const Eigen::ArrayXd& times, double duration) {
  const Eigen::ArrayXd exposures = times.min(duration).max(1e-300);
  const Eigen::ArrayXd arrivals =
      times.isFinite().cast<double>() + 0.5 / static_cast<double>(times.size());
  return {std::log(exposures.sum() / arrivals.sum()),
          exposures / exposures.mean() - arrivals / arrivals.mean()};
}

// The variance that the fit gives the logarithm of the mean time. Each pair of antithetic draws
// gives a central difference. Both use the same random numbers, and the Monte Carlo variance that
// remains is subtracted.
double EstimateFitVariance(const ModelData& model, const SimulationOptions& options,
                           Index pair_count, const PassageSimulator& simulate,
                           const Passage& passage) {
  const Index path_count = std::clamp<Index>(
      (options.paths + 2 * pair_count - 1) / (2 * pair_count), 2, kMaxPathsPerPassageDraw);
  // The relative error of a rare event's time is about sqrt(time / duration of the data). This
  // scales the draws to change it by about 30%: above the noise, and still linear.
  const double amplitude =
      std::clamp(0.3 * std::sqrt(model.description.duration / passage.mean), 0.25, 3.0);
  double duration = options.duration;
  if (passage.arrived == std::ssize(passage.times)) {
    std::vector<double> times = passage.times;
    duration = 1.5 * std::max(SelectQuantile(times, 0.95), 2 * passage.mean);
  }

  const PosteriorSampler sampler(model);
  Vector variances(pair_count);
  tbb::parallel_for(Index{0}, pair_count, [&](Index pair) {
    const auto estimate = [&](double sign) {
      Eigen::ArrayXd times(path_count);
      simulate(sampler.Draw(options.seed, pair, sign * amplitude), pair * path_count, duration,
               AsSpan(times));
      return EstimateLogMeanTime(times, duration);
    };
    const LogMeanTime above = estimate(1);
    const LogMeanTime below = estimate(-1);
    const double noise_variance =
        (above.influences - below.influences).square().mean() / static_cast<double>(path_count - 1);
    variances[pair] = (std::pow(above.value - below.value, 2) - noise_variance) / 4;
  });
  return std::max(variances.mean(), 0.0) / (amplitude * amplitude);
}

// An upper limit on the mean time that the paths need after `duration`, from the rate of arrivals
// in its last third. Infinite if there were too few.
double BoundRemainingTime(const Passage& passage, double duration) {
  const Eigen::Map<const Eigen::ArrayXd> times(passage.times.data(), std::ssize(passage.times));
  if (passage.arrived == times.size()) return 0;
  const double start = 2 * duration / 3;
  const auto late_count = static_cast<double>((times > start && times.isFinite()).count());
  const double min_late_count = std::pow(std::max(std::sqrt(late_count) - 1, 0.0), 2);
  const double missing_fraction =
      1 - static_cast<double>(passage.arrived) / static_cast<double>(times.size());
  if (missing_fraction > 0.5) return HUGE_VAL;
  return missing_fraction * (times.min(duration) - start).max(0).sum() / min_late_count;
}

}  // namespace

void SetPassageErrors(const ModelData& model, const SimulationOptions& options,
                      const PassageSimulator& simulate, Passage& passage) {
  passage.summary.fit_error = options.exclude_fit_error ? FitError::kNone : GetFitError(model);
  passage.standard_error = passage.monte_carlo_error;
  if (passage.mean == 0) return;  // The start is in the region.
  if (passage.times.size() == 1) {
    passage.mean_interval = {0, HUGE_VAL};
    return;
  }

  const Index pair_count =
      std::clamp((options.paths + kPathsPerPassageDraw) / (2 * kPathsPerPassageDraw), kMinDrawPairs,
                 kMaxDrawPairs);
  const double fit_error =
      passage.summary.fit_error == FitError::kNone || passage.arrived == 0
          ? 0
          : std::sqrt(EstimateFitVariance(model, options, pair_count, simulate, passage));
  const double path_error = passage.monte_carlo_error / passage.mean;
  passage.standard_error = std::hypot(passage.monte_carlo_error, fit_error * passage.mean);
  // A time is exponential in the barrier, so the interval is set in its logarithm.
  const double factor = std::exp(std::hypot(
      ComputeStudentQuantile975(static_cast<double>(pair_count)) * fit_error,
      ComputeStudentQuantile975(static_cast<double>(passage.times.size() - 1)) * path_error));
  // A longer true time would have left fewer passages in the data, and so a larger error. This is
  // the skewness of the exact interval for 1 / fit_error^2 exponential times.
  const double skew_factor = std::exp(std::min(fit_error * fit_error, 1.0));
  const double max_mean = passage.mean + BoundRemainingTime(passage, options.duration);
  passage.mean_interval = {passage.mean / factor, max_mean * factor * skew_factor};
}

}  // namespace driftfield
