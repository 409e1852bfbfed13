// What a fitted system does: trajectories, sample paths and fixed points. All use the field that
// Model::Evaluate gives. Each function checks its arguments before any work, and throws Error.
// Times count from the start. Angles are not wrapped along a path, so paths are continuous.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "driftfield/model.h"
#include "driftfield/scenario.h"
#include "driftfield/types.h"
#include "driftfield/uncertainty.h"

namespace driftfield {

// Consecutive rows of one path. The views last until the sink returns.
struct PathPiece {
  Index path = 0;
  std::span<const double> times;
  RowsView states;  // n x d: about 1 MiB at most, or one row.
  std::span<const std::uint8_t> inside;
};

// Called on the caller's thread, in order of path and then of time. Throwing cancels the work.
using PathSink = std::function<void(const PathPiece&)>;

// How many rows a path has: one at 0, one every `step`, and one at `duration` if that is no
// multiple of `step`. Lets a caller reject a request by its size. Throws on an invalid pair.
std::int64_t CountOutputTimes(double duration, double step);

struct TrajectoryOptions {
  double duration = 0;        // Negative to go backward in time.
  double step = 0;            // Between rows of the output. Positive. It does not affect accuracy.
  std::vector<double> times;  // In place of the two above: these times, moving away from 0.
  double relative_tolerance = 1e-8;
  double absolute_tolerance = 0;        // 0: the relative one times each coordinate's scale.
  std::int64_t max_steps = 10'000'000;  // For each start.
  Scenario scenario;
};

enum class StopReason {
  kFinished,
  kStepLimit,
  kDiverged,      // The state left all bounds, as it may backward in time.
  kStepTooSmall,  // The tolerance cannot be met.
};

struct TrajectorySummary {
  StopReason reason = StopReason::kFinished;
  double end_time = 0;
  std::int64_t steps = 0;
  std::int64_t rejected_steps = 0;
  std::int64_t evaluations = 0;
  double outside_share = 0;  // The fraction of the time outside the data's support.
  bool stiff = false;        // The method for stiff fields took some of the steps.
};

// Solves dx/dt = V(x) from each row of `starts`, which is n x d. Returns one summary for each
// start.
std::vector<TrajectorySummary> IntegrateTrajectory(const Model& model, RowsView starts,
                                                   const TrajectoryOptions& options,
                                                   const PathSink& sink,
                                                   const Progress& progress = {});

// A path depends only on the model, the start, the steps, the seed and its own number.
struct SimulationOptions {
  double duration = 0;  // Positive.
  double step = 0;      // Between rows of the output. FirstPassage ignores it.
  Index paths = 1;
  std::uint64_t seed = 0;
  double inner_step = 0;  // The maximum step. 0: chosen from the model's fastest rate.
  std::int64_t max_steps = 1'000'000'000'000;  // The limit on paths x inner steps x d.
  Scenario scenario;
  // ForecastFan and FirstPassage then treat the fitted model as exact, as SimulatePaths always
  // does.
  bool exclude_fit_error = false;
};

struct SimulationSummary {
  double inner_step = 0;
  std::int64_t steps = 0;    // Inner steps, over all paths.
  double outside_share = 0;  // The fraction of the output rows outside the data's support; for
                             // FirstPassage, of all states along the paths.
  FitError fit_error = FitError::kNone;
};

// Samples dX = V(X) dt + G(X) dW, in Ito's sense, from `start`.
SimulationSummary SimulatePaths(const Model& model, const Vector& start,
                                const SimulationOptions& options, const PathSink& sink,
                                const Progress& progress = {});

// Statistics of paths at consecutive times. Blocks of paths follow different posterior draws.
// The views last until the sink returns.
struct FanPiece {
  std::span<const double> times;
  RowsView mean;       // n x d.
  RowsView quantiles;  // n x (levels * d): all coordinates at the first level, then the next...
  std::span<const double> inside_share;  // The fraction of the paths inside the data's support.
};

using FanSink = std::function<void(const FanPiece&)>;

// `levels` are probabilities, from 0 to 1.
SimulationSummary ForecastFan(const Model& model, const Vector& start,
                              const SimulationOptions& options, const std::vector<double>& levels,
                              const FanSink& sink, const Progress& progress = {});

// A box, with d bounds on each side. A bound may be infinite; an angle has two or none, and they
// mark an arc.
struct Region {
  Vector lower;
  Vector upper;
};

struct Passage {
  std::vector<double> times;  // One for each path. Infinite if it had not arrived by `duration`.
  Index arrived = 0;
  // The mean of min(time, duration): only a lower bound on the mean time unless all arrived.
  double mean = 0;
  double standard_error = 0;  // Of `mean`, from the paths and from the fit.
  double median = 0;          // Infinite unless more than half arrived.
  SimulationSummary summary;
  double monte_carlo_error = 0;           // Of `mean`, from the number of paths alone.
  std::array<double, 2> mean_interval{};  // 95%, for the mean time. It may end at infinity.
};

// The time at which each path of the fitted model first enters `region`.
Passage FirstPassage(const Model& model, const Vector& start, const SimulationOptions& options,
                     const Region& region, const Progress& progress = {});

enum class Stability { kStable, kUnstable, kSaddle };

enum class Evidence {
  kEstablished,    // The standard errors establish that it exists, and its stability.
  kKindUncertain,  // It exists, but the standard errors allow another stability.
  kUncertain,      // The standard errors allow a drift with no isolated zero here.
  kUnknown,        // The model has no standard errors.
};

struct FixedPoint {
  Vector position;
  Vector standard_error;                          // Empty if the model has none.
  std::vector<std::complex<double>> eigenvalues;  // Largest real part first.
  Stability stability = Stability::kStable;
  bool spiral = false;  // Some eigenvalues are complex. Otherwise a node, or a plain saddle.
  double period = 0;    // Of the complex pair with the largest real part.
  Evidence evidence = Evidence::kUnknown;

  // The rest is set only for a model with covariates.
  Vector covariates;              // The value of each, at which this is a fixed point.
  double restoring_rate = 0;      // Minus the largest real part of the eigenvalues.
  double restoring_rate_low = 0;  // The ends of its 95% interval.
  double restoring_rate_high = 0;

  // The standard errors of the real and of the imaginary parts. Empty if the model has none.
  std::vector<std::complex<double>> eigenvalue_errors;
  IntervalEstimate period_estimate;  // NaN unless `spiral`.
  IntervalEstimate relaxation_time;  // -1 / the largest real part. NaN unless it is stable.
};

// Eigenvalues need a d x d matrix, so FindFixedPoints rejects larger systems.
constexpr Index kMaxFixedPointDimension = 200;

// The zeros of the drift inside the data, in order of position.
std::vector<FixedPoint> FindFixedPoints(const Model& model, const Progress& progress = {});

constexpr Index kMaxScanValues = 1000;

// Each covariate is held at its value at the start of `scenario`, within the range of the data.
struct FixedPointOptions {
  Scenario scenario;
  // If not empty, the name of a covariate or of the time, which takes each of `scan_values` in
  // turn. Where the time has a trend, `scenario.time`, if set, holds the seasons fixed. The
  // default for a season or a trend without a start time is to scan the time.
  std::string scan;
  std::vector<double> scan_values;  // Empty: 41 values across the range of the data.
};

// For a model with covariates. The points of a scan are in order of its values.
std::vector<FixedPoint> FindFixedPoints(const Model& model, const FixedPointOptions& options,
                                        const Progress& progress = {});

}  // namespace driftfield
