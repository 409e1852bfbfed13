#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include "core/dynamics/colored_noise.h"
#include "core/dynamics/passage_error.h"
#include "core/dynamics/requests.h"
#include "core/dynamics/simulation_plan.h"
#include "driftfield/dynamics.h"

namespace driftfield {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Index kMaxPassagePaths = 1 << 24;
// With fewer paths on the draws, Monte Carlo noise often clips the fit's variance to zero.
constexpr Index kMinDrawPathCount = 1024;
constexpr std::int64_t kStepsBetweenReports = 64;
// The bridge correction covers only the white noise, so the steps must resolve the colored noise.
constexpr double kStepsPerCorrelationTime = 8;

// The region's bounds on one coordinate.
struct CoordinateInterval {
  Index coordinate;
  double lower;
  double upper;
  double period;
  // The region begins at an absorbing boundary or beyond any boundary. The ensemble's own states
  // then show every arrival, and the bridge between them shows none.
  bool is_behind_boundary = false;

  // The interval outside the bounds that contains `value`, or nothing if `value` is within them.
  std::optional<std::pair<double, double>> FindEnclosingGap(double value) const {
    if (period > 0) {
      const double turns = std::floor((value - lower) / period) * period;
      if (value <= upper + turns) return std::nullopt;
      return std::pair(upper + turns, lower + turns + period);
    }
    if (value < lower) return std::pair(-kInfinity, lower);
    if (value > upper) return std::pair(upper, kInfinity);
    return std::nullopt;
  }
};

std::vector<CoordinateInterval> MakeRegionIntervals(const System& system, const Region& region) {
  const Index d = system.dimension();
  Require(region.lower.size() == d && region.upper.size() == d,
          "region: it has {} lower and {} upper bounds, but the model has {} coordinates",
          region.lower.size(), region.upper.size(), d);
  std::vector<CoordinateInterval> intervals;
  for (Index k = 0; k < d; ++k) {
    const Coordinate& coordinate = system.coordinates[k];
    const CoordinateInterval interval{k, region.lower[k], region.upper[k], coordinate.period};
    Require(interval.lower <= interval.upper && interval.lower < kInfinity &&
                interval.upper > -kInfinity,
            "region: no value of {} lies from {} to {}", coordinate.name, interval.lower,
            interval.upper);
    if (std::isinf(interval.lower) && std::isinf(interval.upper)) continue;
    Require(interval.period == 0 || std::isfinite(interval.upper - interval.lower),
            "region: {} is an angle, so it needs both bounds or none", coordinate.name);
    intervals.push_back(interval);
  }
  Require(!intervals.empty(), "region: it must bound at least one coordinate");
  return intervals;
}

// A boundary's position is an estimate, so a bound of the region just beyond it is moved onto it.
void FitIntervalsToBoundaries(const ModelData& model, std::vector<CoordinateInterval>& intervals) {
  constexpr double kRelativeTolerance = 0.01;
  const Vector scales = FieldEvaluator(model).GetScales();
  for (const auto& [coordinate, boundary] : ListBoundaries(model)) {
    for (CoordinateInterval& interval : intervals) {
      if (interval.coordinate != coordinate) continue;
      double& bound = boundary.is_upper ? interval.lower : interval.upper;
      const double excess = (bound - boundary.position) * (boundary.is_upper ? 1 : -1);
      if (excess < 0) continue;
      const bool is_reachable = excess < kRelativeTolerance * scales[coordinate];
      if (is_reachable) bound = boundary.position;
      interval.is_behind_boundary = boundary.is_absorbing || !is_reachable;
    }
  }
}

// The probability that a path hit the region during one step, and the hitting time as a fraction of
// the step.
struct Hit {
  double probability = 1;
  double fraction = 0;
};

// Within a step a path is a Brownian bridge, which hits a level at distances a and b from its ends
// with probability exp(-a b / (D step)). Without this correction, times are too long by
// O(sqrt(step)).
Hit ComputeIntervalHit(const CoordinateInterval& interval, double from, double to,
                       double diffusion_times_step) {
  const auto gap = interval.FindEnclosingGap(from);
  if (!gap) return {};
  const bool upward = gap->second - from / 2 - to / 2 < from / 2 + to / 2 - gap->first;
  const double before = upward ? gap->second - from : from - gap->first;
  const double after = upward ? gap->second - to : to - gap->first;
  const double fraction = before / (before + std::abs(after));
  if (after <= 0) return {1, fraction};
  return {before * after < 30 * diffusion_times_step
              ? std::exp(-before * after / diffusion_times_step)
              : 0,
          fraction};
}

class PassageSearch {
 public:
  PassageSearch(const Model& model, const Vector& start, const SimulationOptions& options,
                const Region& region, const Progress& progress)
      : model_(model),
        start_(start),
        options_(options),
        plan_(model, start, options, progress),
        intervals_(MakeRegionIntervals(model.description().system, region)) {
    if (options.paths > kMaxPassagePaths) {
      throw LimitExceeded("paths: {} is over the limit of {} for first passage", options.paths,
                          kMaxPassagePaths);
    }
    FitIntervalsToBoundaries(model.data(), intervals_);
  }

  Passage Run() {
    std::vector<double> times(options_.paths);
    const double arrival_time = EstimateArrivalTime();
    if (arrival_time >= 0) {
      // A near region needs short steps, and so does a corner, where the bridge is approximate.
      const double max_step =
          std::min(plan_.max_step() / (intervals_.size() > 1 ? 4 : 1),
                   GetMinCorrelationTime(model_.data().colored_noise) / kStepsPerCorrelationTime);
      step_count_ = SimulationPlan::CountStepsOver(
          options_.duration,
          std::clamp(arrival_time / 20, std::min(max_step, options_.duration) / 50, max_step));
      step_ = options_.duration / step_count_;
      const Index block_size = plan_.paths_per_block();
      tbb::parallel_for(Index{0}, options_.paths, block_size, [&](Index first) {
        RunBlock({model_.data(), step_, step_count_}, first,
                 std::span(times).subspan(first, std::min(block_size, options_.paths - first)));
      });
    }
    Passage passage = SummarizePassage(std::move(times));
    SimulationOptions draw_options = options_;
    draw_options.paths = ChooseDrawPathCount();
    SetPassageErrors(model_.data(), draw_options, std::bind_front(&PassageSearch::RunDraw, this),
                     passage);
    return passage;
  }

 private:
  struct BlockSettings {
    const ModelData& model;
    double step;
    double step_count;
  };

  // The number of paths for the fit's error. It exceeds the request's only within `max_steps`.
  Index ChooseDrawPathCount() const {
    const auto cost = static_cast<double>(std::max<Index>(plan_.step_count() * start_.size(), 1));
    const double max_count =
        static_cast<double>(options_.paths) * static_cast<double>(options_.max_steps) / cost;
    return std::max(options_.paths,
                    static_cast<Index>(std::min<double>(kMinDrawPathCount, max_count)));
  }

  // Draws are only compared with each other, so the bias of a longer step cancels.
  void RunDraw(const ModelData& draw, Index first, double duration, std::span<double> times) {
    const double max_step =
        options_.inner_step > 0 ? step_ : std::min(2 * step_, plan_.covariates().max_step());
    const double step_count = SimulationPlan::CountStepsOver(duration, max_step);
    RunBlock({draw, duration / step_count, step_count}, first, times);
  }

  // The order of magnitude of the time that the drift or the noise needs to reach the region.
  // Negative if the start is in it.
  double EstimateArrivalTime() const {
    FieldEvaluator evaluator(model_.data());
    evaluator.SetCovariates(plan_.covariates().Evaluate(0));
    Matrix drift(1, start_.size());
    Matrix diffusion(1, start_.size());
    evaluator.EvaluateDrift(start_.transpose(), drift);
    evaluator.EvaluateDiffusion(start_.transpose(), diffusion);
    double time = -1;
    for (const CoordinateInterval& interval : intervals_) {
      const Index k = interval.coordinate;
      if (const auto gap = interval.FindEnclosingGap(start_[k])) {
        const double distance = std::min(start_[k] - gap->first, gap->second - start_[k]);
        double earliest =
            std::min({distance * distance / (2 * diffusion(k)), distance / std::abs(drift(k)),
                      1 / ComputeColoredCrossingRate(model_.data().colored_noise, k, distance)});
        if (const Index v = k + start_.size() / 2;
            model_.description().order == 2 && v < start_.size()) {
          // A position also moves by a t^2 / 2, and by noise of the variance 2 D t^3 / 3.
          earliest = std::min({earliest, std::sqrt(2 * distance / std::abs(drift(v))),
                               std::cbrt(1.5 * distance * distance / diffusion(v))});
        }
        time = std::max(time, earliest);
      }
    }
    return time;
  }

  Hit ComputeRegionHit(const Matrix& before, const Ensemble& ensemble, Index lane,
                       double step) const {
    Hit hit;
    for (const CoordinateInterval& interval : intervals_) {
      const Index k = interval.coordinate;
      const double end = ensemble.states()(lane, k);
      const double unbounded_end = ensemble.boundaries().GetUnboundedValue(lane, k, end);
      // A jump passes over the values between its ends, and an absorbed path has no noise.
      const bool has_bridge = !interval.is_behind_boundary &&
                              !ensemble.jumps().HasJumped(lane, k) &&
                              !ensemble.boundaries().WasAbsorbed(lane, k);
      const Hit part = has_bridge ? ComputeIntervalHit(interval, before(lane, k), unbounded_end,
                                                       ensemble.diffusion()(lane, k) * step)
                                  : Hit{interval.FindEnclosingGap(end) ? 0.0 : 1.0, 0.5};
      hit = {hit.probability * part.probability, std::max(hit.fraction, part.fraction)};
      if (hit.probability == 0) break;
    }
    return hit;
  }

  void RunBlock(const BlockSettings& settings, Index first, std::span<double> times) {
    const Index count = std::ssize(times);
    const bool is_draw = &settings.model != &model_.data();  // The summary leaves draws out.
    std::ranges::fill(times, kInfinity);
    Ensemble ensemble(settings.model, options_.seed, plan_.covariates());
    ensemble.Reset(first, start_.transpose().replicate(count, 1), 0);
    // A path arrives when its cumulative hazard exceeds an exponential variate.
    Vector remaining_hazard = ensemble.DrawExponentials();
    Matrix before;
    Index running_count = count;
    std::int64_t steps = 0;
    std::int64_t inside = 0;
    for (std::int64_t step = 0; running_count > 0; ++step) {
      before = ensemble.states();
      ensemble.Advance(settings.step, 1);
      steps += running_count;
      for (Index lane = 0; lane < before.rows(); ++lane) {
        const Index path = ensemble.paths()[lane] - first;
        if (times[path] < kInfinity) continue;
        inside += ensemble.inside()[lane];
        const Hit hit = ComputeRegionHit(before, ensemble, lane, settings.step);
        if (hit.probability > 0 && (remaining_hazard[path] += std::log1p(-hit.probability)) < 0) {
          times[path] = (static_cast<double>(step) + hit.fraction) * settings.step;
          --running_count;
          ++finished_count_;
        }
      }
      if (static_cast<double>(step + 1) >= settings.step_count)
        finished_count_ += std::exchange(running_count, 0);
      if (running_count == 0 || step % kStepsBetweenReports == 0) {
        if (!is_draw) {
          plan_.CountSteps(steps);
          plan_.CountStates(std::exchange(steps, 0), std::exchange(inside, 0));
        }
        plan_.CheckStepCount(static_cast<double>(plan_.step_count()));
        const Index total_count = options_.paths + std::max(options_.paths, kMinDrawPathCount);
        plan_.ReportProgress(
            std::min(static_cast<double>(finished_count_) / static_cast<double>(total_count), 1.0));
      }
      if (running_count > 0 && running_count <= before.rows() - 8)
        RemoveArrivedPaths(first, times, ensemble);
    }
  }

  static void RemoveArrivedPaths(Index first, std::span<const double> times, Ensemble& ensemble) {
    std::vector<Index> lanes;
    std::vector<std::uint32_t> paths;
    for (Index lane = 0; lane < ensemble.states().rows(); ++lane) {
      if (times[ensemble.paths()[lane] - first] < kInfinity) continue;
      lanes.push_back(lane);
      paths.push_back(ensemble.paths()[lane]);
    }
    ensemble.Reset(std::move(paths), ensemble.states()(lanes, Eigen::all), ensemble.steps_taken(),
                   ensemble.colored_noise()(lanes, Eigen::all));
  }

  Passage SummarizePassage(std::vector<double> path_times) const {
    Passage passage{std::move(path_times)};
    const Index n = options_.paths;
    Eigen::ArrayXd times = Eigen::Map<const Eigen::ArrayXd>(passage.times.data(), n);
    passage.arrived = times.isFinite().count();
    const auto capped = times.min(options_.duration);
    passage.mean = capped.mean();
    passage.monte_carlo_error =
        n > 1 ? std::sqrt((capped - passage.mean).square().mean() / (n - 1)) : kInfinity;
    std::sort(times.begin(), times.end());
    passage.median = (times[(n - 1) / 2] + times[n / 2]) / 2;
    passage.summary = plan_.MakeSummary(step_);
    return passage;
  }

  const Model& model_;
  const Vector& start_;
  const SimulationOptions& options_;
  SimulationPlan plan_;
  std::vector<CoordinateInterval> intervals_;
  double step_ = 0;
  double step_count_ = 0;
  std::atomic<Index> finished_count_ = 0;
};

}  // namespace

Passage FirstPassage(const Model& model, const Vector& start, const SimulationOptions& options,
                     const Region& region, const Progress& progress) {
  return PassageSearch(model, start, options, region, progress).Run();
}

}  // namespace driftfield
