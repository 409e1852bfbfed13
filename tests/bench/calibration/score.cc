#include "tests/bench/calibration/score.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace driftfield::calibration {
namespace {

constexpr double kMaxZScore = 3.5;
constexpr double kMaxDiffusionRatio = 2;
constexpr std::int64_t kMinDiffusionSteps = 200;
constexpr std::size_t kMaxMessageLength = 150;

Rows AddCovariateColumn(const Problem& problem, Rows rows, std::span<const double> times) {
  if (!problem.force) return rows;
  rows.conservativeResize(Eigen::NoChange, rows.cols() + 1);
  for (Index i = 0; i < rows.rows(); ++i)
    rows(i, rows.cols() - 1) = problem.covariate.is_time() ? times[i] : problem.force(times[i]);
  return rows;
}

// The rows from `begin` to `end`, counted over all tracks.
Observations MakeObservations(const Problem& problem, Index begin, Index end) {
  System system;
  for (Index i = 1; i <= problem.dimension(); ++i)
    system.coordinates.push_back({fmt::format("x{}", i), problem.period});
  if (problem.force) system.covariates = {problem.covariate};
  Observations observations(system);
  Index offset = 0;
  for (std::size_t i = 0; i < problem.tracks.size(); ++i) {
    const auto& [times, values] = problem.tracks[i];
    const Index first = std::max<Index>(begin - offset, 0);
    const Index count = std::min(end - offset, values.rows()) - first;
    offset += values.rows();
    if (count <= 0) continue;
    const auto piece_times = std::span(times).subspan(first, count);
    const Rows rows = values.middleRows(first, count);
    observations.AddTrack(
        std::to_string(i),
        problem.covariate.is_time() ? rows : AddCovariateColumn(problem, rows, piece_times),
        piece_times);
  }
  return observations;
}

std::shared_ptr<const Model> FitProblem(const Problem& problem) {
  Index row_count = 0;
  for (const Track& track : problem.tracks) row_count += track.values.rows();
  const Index first_count = problem.append_count > 0 ? 2 * row_count / 3 : row_count;
  std::shared_ptr<const Model> model =
      Fit(MakeObservations(problem, 0, first_count), problem.options);
  const auto get_bound = [&](int i) {
    return first_count + (row_count - first_count) * i / problem.append_count;
  };
  for (int i = 0; i < problem.append_count; ++i)
    model = Append(*model, MakeObservations(problem, get_bound(i), get_bound(i + 1)));
  return model;
}

// Only the outputs that have noise: the velocities, for second order.
void CompareWithTruth(const Problem& problem, const Model& model, Score& score) {
  const Evaluation result =
      model.Evaluate(AddCovariateColumn(problem, problem.points, problem.point_times),
                     {.standard_errors = true, .diffusion = true});
  if (!result.drift.allFinite() || !result.standard_errors.allFinite() ||
      !result.diffusion.allFinite()) {
    score.is_breakdown = true;
    return;
  }
  const Index size = problem.state_size;
  Eigen::ArrayXXd z_scores(problem.points.rows(), problem.dimension());
  Eigen::ArrayXXd log_ratios(problem.points.rows(), problem.dimension());
  for (Index row = 0; row < z_scores.rows(); ++row) {
    State drift = problem.drift(problem.points.row(row));
    if (problem.force) drift[size - 1] += problem.force(problem.point_times[row]);
    const State noise = problem.noise(problem.points.row(row));
    for (Index k = 0, i = size - problem.dimension(); i < size; ++k, ++i) {
      z_scores(row, k) = std::abs(result.drift(row, i) - drift[i]) / result.standard_errors(row, i);
      log_ratios(row, k) =
          std::log(2 * result.diffusion(row, i * size + i) / (noise[i] * noise[i]));
    }
  }
  const double wrong_drift = (z_scores > kMaxZScore).cast<double>().mean();
  const double wrong_diffusion =
      (log_ratios.abs() > std::log(kMaxDiffusionRatio)).cast<double>().colwise().mean().maxCoeff();
  score.coverage = (z_scores < 1.96).cast<double>().mean();
  score.is_wrong = wrong_drift > 0.5 ||
                   (wrong_diffusion > 0.5 && model.description().steps >= kMinDiffusionSteps);
  score.details +=
      fmt::format("coverage {:.2f}, drift off at {:.2f}, D off at {:.2f} (ratio {:.3g})",
                  score.coverage, wrong_drift, wrong_diffusion, std::exp(log_ratios.mean()));
}

}  // namespace

Score FitAndScore(const Problem& problem) {
  Score score;
  std::shared_ptr<const Model> model;
  try {
    model = FitProblem(problem);
  } catch (const Error& error) {
    score.details = error.what();
    score.is_refused = error.code() == ErrorCode::kInvalidArgument ||
                       score.details.find("too short") != std::string::npos;
    score.is_breakdown = !score.is_refused;
    return score;
  }
  const Description& description = model->description();
  if (description.order == problem.order) {
    CompareWithTruth(problem, *model, score);
  } else {
    score.is_wrong = true;
    score.details = fmt::format("order {}", description.order);
  }
  for (const Verdict& verdict : description.verdicts) {
    const bool is_true = problem.true_verdicts.contains(verdict.kind);
    score.names_cause |= is_true || verdict.kind == VerdictKind::kPoorFit;
    // That no term is significant is a fact of the fit, and no claim about the system.
    score.has_false_verdict |= !is_true && verdict.kind != VerdictKind::kNoDrift;
    score.details += "\n      " + verdict.message.substr(
                                      0, std::min(verdict.message.find(". "), kMaxMessageLength));
  }
  return score;
}

}  // namespace driftfield::calibration
