#include "tests/bench/calibration/problem.h"

#include <algorithm>
#include <cmath>

namespace driftfield::calibration {
namespace {

constexpr double kMinRowCount = 30;
constexpr Index kMaxValueCount = 3'000'000;
constexpr Index kMinCheckablePairs = 40;  // Of consecutive steps.
constexpr Index kPointCount = 200;
constexpr double kMaxRateTimesSubstep = 0.02;
constexpr double kBurnInTime = 5;
constexpr double kCoarseRateTimesStep = 0.2;

// Heun's scheme, with the noise taken at the start of each substep. Returns the state's mean.
State Advance(const Problem& problem, double start_time, double duration, State& x,
              Random& random) {
  const int count = std::max(problem.averages_over_step ? 10 : 2,
                             static_cast<int>(duration * problem.rate / kMaxRateTimesSubstep) + 1);
  const double h = duration / count;
  State sum = x / 2;
  State normals(x.size());
  for (int k = 1; k <= count; ++k) {
    for (double& value : normals) value = random.DrawNormal();
    if (problem.noise_factor.size() > 0) normals = problem.noise_factor * normals;
    const State noise = std::sqrt(h) * problem.noise(x).cwiseProduct(normals);
    const State slope = problem.drift(x);
    x += h / 2 * (slope + problem.drift(x + h * slope + noise)) + noise;
    if (problem.force) x[x.size() - 1] += h * problem.force(start_time + (k - 0.5) * h);
    for (const auto& perturb : problem.perturbations) perturb(start_time + k * h, h, x, random);
    sum += x;
  }
  return (sum - x / 2) / count;
}

// The tracks are pieces of one run, with pauses between them.
void Simulate(Problem& problem, Random& random) {
  const Index track_rows = problem.row_count / problem.track_count;
  const Index stride = 1 + problem.row_count / kPointCount;
  std::vector<double> points;
  State x = State::Constant(problem.state_size, 0.5);
  Index row_index = 0;
  for (Index i = 0; i < problem.track_count; ++i) {
    const double pause = i == 0 ? kBurnInTime : 1 / problem.rate;
    Advance(problem, -pause, pause, x, random);
    Track& track = problem.tracks.emplace_back(Track{{}, Rows(track_rows, problem.dimension())});
    double time = 0;
    for (Index row = 0; row < track_rows; ++row) {
      const double step =
          problem.time_step * (problem.draw_step_ratio ? problem.draw_step_ratio(random) : 1);
      const State mean = Advance(problem, time, step, x, random);
      track.times.push_back(time += step);
      track.values.row(row) = (problem.averages_over_step ? mean : x).head(problem.dimension());
      if (row_index++ % stride != 0) continue;
      points.insert(points.end(), x.begin(), x.end());
      problem.point_times.push_back(time);
    }
  }
  problem.points = Rows::Map(points.data(), std::ssize(points) / x.size(), x.size());
}

void ApplyTraits(Trait::Stage stage, Problem& problem, std::uint64_t seed) {
  for (const Trait& trait : kTraits) {
    // A stream for each trait, so that a new one leaves the other problems as they were.
    Random random(seed * 1'000'003 + std::hash<std::string_view>()(trait.name));
    if (trait.stage != stage || random.DrawUniform() > trait.probability ||
        !trait.apply(problem, random))
      continue;
    problem.name += std::string(" +") + trait.name;
    problem.true_verdicts.insert(trait.verdicts.begin(), trait.verdicts.end());
    problem.is_clean &= trait.effect == Trait::Effect::kNone;
    problem.has_one_law &= trait.effect != Trait::Effect::kViolation;
  }
}

}  // namespace

Problem DrawProblem(std::uint64_t seed, Index max_row_count) {
  Random random(seed);
  double total_weight = 0;
  for (const SystemKind& kind : kSystems) total_weight += kind.weight;
  double position = random.DrawUniform(0, total_weight);
  const SystemKind* kind = &kSystems.front();
  while (kind != &kSystems.back() && (position -= kind->weight) > 0) ++kind;

  Problem problem{kind->name};
  kind->draw(problem, random);
  // The logarithm of the row count has a density that falls linearly, as most records are short.
  const double exponent = 1 - std::sqrt(random.DrawUniform());
  problem.row_count = std::min(
      kMaxValueCount / problem.state_size,
      static_cast<Index>(kMinRowCount *
                         std::pow(static_cast<double>(max_row_count) / kMinRowCount, exponent)));
  problem.time_step = random.DrawLogUniform(0.01, 0.5) / problem.rate;
  if (problem.time_step * problem.rate > kCoarseRateTimesStep)
    problem.true_verdicts.insert(VerdictKind::kCoarseSampling);
  if (problem.order == 2) {
    problem.is_clean = false;
    problem.true_verdicts.insert(VerdictKind::kMemory);
  }
  ApplyTraits(Trait::Stage::kBeforeSimulation, problem, seed);
  Simulate(problem, random);
  ApplyTraits(Trait::Stage::kAfterSimulation, problem, seed);
  Index pair_count = 0;
  for (const Track& track : problem.tracks)
    pair_count += std::max<Index>(track.values.rows() - 2, 0);
  if (pair_count < std::max(kMinCheckablePairs, problem.row_count / 10))
    problem.true_verdicts.insert(VerdictKind::kUnchecked);
  return problem;
}

}  // namespace driftfield::calibration
