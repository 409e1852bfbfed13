// The features and defects in the sweep.
#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/bench/calibration/problem.h"

namespace driftfield::calibration {
namespace {

// A first-order system of real coordinates.
bool IsPlain(const Problem& problem) { return problem.order == 1 && problem.period == 0; }

// The RMS increment of the first coordinate.
double ComputeStepSize(const Problem& problem) {
  double sum = 0;
  for (const Track& track : problem.tracks) {
    const auto values = track.values.col(0);
    const Eigen::ArrayXd increments =
        values.tail(values.size() - 1) - values.head(values.size() - 1);
    sum += increments.isNaN().select(0, increments.square()).sum();
  }
  return std::sqrt(sum / static_cast<double>(problem.row_count));
}

// A value of the first coordinate that 2% to 10% of the rows exceed.
double DrawUpperLimit(const Problem& problem, Random& random) {
  Vector values = problem.points.col(0);
  std::sort(values.begin(), values.end());
  return values[static_cast<Index>(random.DrawUniform(0.9, 0.98) *
                                   static_cast<double>(values.size()))];
}

// Keeps the rows for which keep(track, row) holds. With `splits`, any other row ends its track.
void FilterRows(Problem& problem, bool splits,
                const std::function<bool(const Track&, Index)>& keep) {
  std::vector<Track> tracks;
  for (const Track& track : problem.tracks) {
    std::vector<Index> rows;
    for (Index row = 0; row <= track.values.rows(); ++row) {
      const bool is_end = row == track.values.rows();
      if (!is_end && keep(track, row)) {
        rows.push_back(row);
      } else if ((is_end || splits) && !rows.empty()) {
        Track& piece = tracks.emplace_back(Track{{}, track.values(rows, Eigen::all)});
        for (const Index kept : std::exchange(rows, {})) piece.times.push_back(track.times[kept]);
      }
    }
  }
  problem.tracks = std::move(tracks);
}

void TransformValues(Problem& problem, const std::function<double(double)>& transform) {
  for (Track& track : problem.tracks) {
    for (double& value : track.values.reshaped()) value = transform(value);
  }
}

bool SplitIntoTracks(Problem& problem, Random& random) {
  const auto track_rows = static_cast<Index>(random.DrawLogUniform(2, 300));
  if (problem.row_count < 3 * track_rows || (problem.order == 2 && track_rows < 10)) return false;
  problem.track_count = problem.row_count / track_rows;
  return true;
}

bool AddUnevenTimes(Problem& problem, Random&) {
  problem.draw_step_ratio = [](Random& random) {
    return 0.01 - std::log(1 - random.DrawUniform());
  };
  return true;
}

bool CorrelateNoise(Problem& problem, Random& random) {
  if (problem.state_size == 1 || problem.order == 2) return false;
  const Index d = problem.state_size;
  problem.noise_factor = Matrix::Identity(d, d) + 0.6 / std::sqrt(d) * random.DrawNormals(d, d);
  problem.noise_factor.rowwise().normalize();
  return true;
}

bool MakeNoiseStateDependent(Problem& problem, Random& random) {
  if (!IsPlain(problem)) return false;
  problem.noise = [noise = problem.noise,
                   slope = random.DrawUniform(0.2, 0.6)](const State& x) -> State {
    return noise(x).array() * (1 + slope * x.array().tanh());
  };
  return true;
}

bool AddExposure(Problem& problem, Random& random) {
  if (problem.draw_step_ratio || problem.state_size > 3 || problem.order == 2) return false;
  problem.averages_over_step = true;
  if (random.DrawUniform() < 0.5) problem.options.exposure = problem.time_step;
  return true;
}

bool AddColoredNoise(Problem& problem, Random& random) {
  if (problem.state_size > 2 || problem.order == 2) return false;
  const double correlation_time = random.DrawLogUniform(2, 10) * problem.time_step;
  const double amplitude = problem.noise(State::Ones(problem.state_size))[0] / correlation_time;
  problem.perturbations.emplace_back(
      [=, force = 0.0](double, double h, State& x, Random& stream) mutable {
        force += amplitude * std::sqrt(h) * stream.DrawNormal() - h * force / correlation_time;
        x[0] += h * force;
      });
  return true;
}

bool AddJumps(Problem& problem, Random& random) {
  if (!IsPlain(problem)) return false;
  const double rate = random.DrawLogUniform(0.002, 0.02) / problem.time_step;
  const double size = std::min(
      10 * problem.noise(State::Ones(problem.state_size))[0] * std::sqrt(problem.time_step), 1.5);
  problem.perturbations.emplace_back([=](double, double h, State& x, Random& stream) {
    if (stream.DrawUniform() < rate * h) x[0] += size * stream.DrawNormal();
  });
  return true;
}

bool AddWall(Problem& problem, Random& random) {
  if (!IsPlain(problem) || problem.name.starts_with("lorenz")) return false;
  problem.perturbations.emplace_back(
      [wall = random.DrawUniform(0.6, 1.2)](double, double, State& x, Random&) {
        x[0] = std::min(x[0], 2 * wall - x[0]);
      });
  return true;
}

bool AddRegimeChange(Problem& problem, Random& random) {
  const double start_time = random.DrawUniform(0.3, 0.8) * problem.GetTrackDuration();
  problem.perturbations.emplace_back([start_time](double time, double h, State& x, Random&) {
    if (time > start_time) x[x.size() - 1] += h * (1 - std::tanh(x[x.size() - 1]));
  });
  return true;
}

bool AddSeason(Problem& problem, Random& random) {
  if (problem.track_count > 1) return false;
  const double frequency = 2 * M_PI * random.DrawLogUniform(4, 40) / problem.GetTrackDuration();
  problem.perturbations.emplace_back([frequency](double time, double h, State& x, Random&) {
    x[x.size() - 1] += h * 0.7 * std::sin(frequency * time);
  });
  return true;
}

bool AddDeclaredForce(Problem& problem, Random& random) {
  if (problem.track_count > 1 || problem.state_size > 4) return false;
  const double period =
      std::max(problem.GetTrackDuration() / random.DrawLogUniform(4, 40), 20 * problem.time_step);
  const bool is_season = random.DrawUniform() < 0.5;
  problem.covariate =
      is_season ? Covariate{"season", CovariateSource::kTime, period} : Covariate{"u"};
  problem.force = [=](double time) {
    const double phase = 2 * M_PI * time / period;
    return 0.5 * (std::sin(phase) + (is_season ? 0 : std::sin(M_SQRT2 * phase)));
  };
  return true;
}

bool AddCalendarGaps(Problem& problem, Random&) {
  if (problem.draw_step_ratio || problem.averages_over_step || problem.force) return false;
  for (Track& track : problem.tracks) {
    for (std::size_t row = 0; row < track.times.size(); ++row)
      track.times[row] += 2 * problem.time_step * std::floor(static_cast<double>(row) / 5);
  }
  // Per calendar time, as the fit reports them.
  problem.drift = [drift = problem.drift](const State& x) -> State { return drift(x) * 5 / 7; };
  problem.noise = [noise = problem.noise](const State& x) -> State {
    return noise(x) * std::sqrt(5.0 / 7);
  };
  return true;
}

bool SampleOnChange(Problem& problem, Random& random) {
  if (problem.state_size > 1 || problem.row_count < 1000) return false;
  const double threshold = random.DrawUniform(1.5, 4) * ComputeStepSize(problem);
  FilterRows(problem, false, [&, last = 0.0](const Track& track, Index row) mutable {
    if (row > 0 && std::abs(track.values(row, 0) - last) < threshold) return false;
    last = track.values(row, 0);
    return true;
  });
  return true;
}

bool LimitFieldOfView(Problem& problem, Random& random) {
  if (!IsPlain(problem) || problem.row_count < 100) return false;
  const double limit = DrawUpperLimit(problem, random);
  FilterRows(problem, true,
             [&](const Track& track, Index row) { return track.values(row, 0) < limit; });
  return true;
}

bool AddMeasurementNoise(Problem& problem, Random& random) {
  const double deviation = std::min(random.DrawLogUniform(0.2, 3) * ComputeStepSize(problem), 0.4);
  TransformValues(problem, [&](double value) { return value + deviation * random.DrawNormal(); });
  return true;
}

bool ClipValues(Problem& problem, Random& random) {
  if (problem.period > 0) return false;
  const double limit = DrawUpperLimit(problem, random);
  for (Track& track : problem.tracks) track.values.col(0) = track.values.col(0).cwiseMin(limit);
  return true;
}

bool RoundValues(Problem& problem, Random& random) {
  const double spacing = std::min(random.DrawLogUniform(0.2, 3) * ComputeStepSize(problem), 0.3);
  TransformValues(problem, [&](double value) { return spacing * std::round(value / spacing); });
  return true;
}

bool AddGlitches(Problem& problem, Random& random) {
  const double size = random.DrawLogUniform(10, 100) * ComputeStepSize(problem);
  TransformValues(problem, [&](double value) {
    return random.DrawUniform() < 0.003 ? value + size * random.DrawNormal() : value;
  });
  return true;
}

bool DropRows(Problem& problem, Random& random) {
  if (problem.row_count < 60) return false;
  const double fraction = random.DrawUniform(0.02, 0.3);
  FilterRows(problem, false, [&](const Track&, Index) { return random.DrawUniform() > fraction; });
  return true;
}

bool DropValues(Problem& problem, Random& random) {
  if (problem.dimension() < 2 || problem.dimension() > 3 || problem.row_count < 100) return false;
  TransformValues(problem, [&](double value) { return random.DrawUniform() < 0.15 ? NAN : value; });
  return true;
}

bool DuplicateTracks(Problem& problem, Random& random) {
  if (problem.row_count > 100'000) return false;
  const std::vector<Track> originals = problem.tracks;
  for (Index copy = random.DrawIndex(1, 5); copy > 0; --copy)
    problem.tracks.insert(problem.tracks.end(), originals.begin(), originals.end());
  return true;
}

bool SplitIntoAppends(Problem& problem, Random& random) {
  if (problem.row_count < 300) return false;
  problem.append_count = static_cast<int>(random.DrawIndex(1, 5));
  return true;
}

using enum Trait::Stage;
using enum Trait::Effect;
using enum VerdictKind;

}  // namespace

// In the order in which they apply.
const std::vector<Trait> kTraits = {
    {"tracks", 0.25, kBeforeSimulation, kNone, {}, SplitIntoTracks},
    {"uneven_times", 0.1, kBeforeSimulation, kNone, {}, AddUnevenTimes},
    {"correlated_noise", 0.2, kBeforeSimulation, kNone, {}, CorrelateNoise},
    {"varying_noise", 0.15, kBeforeSimulation, kNone, {}, MakeNoiseStateDependent},
    {"covariate", 0.1, kBeforeSimulation, kNone, {}, AddDeclaredForce},
    {"exposure", 0.05, kBeforeSimulation, kCorrected, {kMemory}, AddExposure},
    {"colored_noise", 0.05, kBeforeSimulation, kCorrected, {kMemory}, AddColoredNoise},
    {"jumps", 0.06, kBeforeSimulation, kCorrected, {kOutliers}, AddJumps},
    {"wall", 0.05, kBeforeSimulation, kCorrected, {kWall}, AddWall},
    {"regime_change",
     0.04,
     kBeforeSimulation,
     kViolation,
     {kChangingDynamics, kMemory},
     AddRegimeChange},
    {"season", 0.04, kBeforeSimulation, kViolation, {kChangingDynamics, kMemory}, AddSeason},
    {"calendar_gaps", 0.04, kAfterSimulation, kViolation, {kUnevenSampling}, AddCalendarGaps},
    {"deadband", 0.1, kAfterSimulation, kViolation, {kUnevenSampling}, SampleOnChange},
    {"field_of_view", 0.05, kAfterSimulation, kCorrected, {kWall}, LimitFieldOfView},
    {"measurement_noise",
     0.14,
     kAfterSimulation,
     kCorrected,
     {kMeasurementNoise},
     AddMeasurementNoise},
    {"clipping", 0.05, kAfterSimulation, kCorrected, {kWall, kResting}, ClipValues},
    {"rounding", 0.05, kAfterSimulation, kCorrected, {kMeasurementNoise, kOutliers}, RoundValues},
    {"glitches", 0.05, kAfterSimulation, kCorrected, {kOutliers}, AddGlitches},
    {"missing_rows", 0.1, kAfterSimulation, kNone, {}, DropRows},
    {"missing_values", 0.08, kAfterSimulation, kNone, {}, DropValues},
    {"duplicates", 0.04, kAfterSimulation, kCorrected, {kDuplicates}, DuplicateTracks},
    {"appends", 0.08, kAfterSimulation, kNone, {}, SplitIntoAppends},
};

}  // namespace driftfield::calibration
