// ComputeEntropyProduction. The rate is <v' D^-1 v> for the current velocity v. Both methods write
// it as |u|^2 for a vector u that is linear in v, so one formula gives the bias and the errors.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/analysis/fokker_planck.h"
#include "core/analysis/polynomial_basis.h"
#include "core/analysis/stationary_simulation.h"
#include "core/errors.h"
#include "core/model/field_evaluator.h"
#include "core/model/posterior_sampler.h"
#include "core/numerics/distributions.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"
#include "core/numerics/progress.h"

namespace driftfield {
namespace {

constexpr Index kMaxEntropyDimension = 12;
constexpr Index kProjectionStride = 8;  // In steps: about one time constant of the fastest motion.
constexpr Index kProjectionBlockRows = 2048;
constexpr double kTestFunctionStep = 1e-6;             // In units of each coordinate's scale.
constexpr double kConstantDiffusionTolerance = 1e-12;  // Relative: rounding.

struct Dissipation {
  double squared_norm = 0;     // |u|^2, from the most accurate solution.
  double numerical_error = 0;  // Of `squared_norm`, beyond what `deviations` hold.
  Vector vector;               // u.
  Matrix deviations;           // Of u, as density_solver.h defines them.
  StationarySummary summary;
};

Dissipation ComputeGridDissipation(const Model& model, const FokkerPlanckPair& solutions,
                                   std::uint64_t seed, const Progress& progress) {
  Dissipation result{.squared_norm = solutions.fine.ComputeDissipation().squaredNorm(),
                     .vector = solutions.coarse.ComputeDissipation(),
                     .summary = {.outside_share = solutions.fine.ComputeOutsideFraction()}};
  CheckStationaryState(model.data(), result.summary.outside_share);
  result.numerical_error =
      solutions.ComputeErrorFactor() * (result.vector.squaredNorm() - result.squared_norm);
  const PosteriorSampler sampler(model.data());
  const Index draw_count = CountGridDraws(model.dimension());
  result.deviations.resize(result.vector.size(), draw_count);
  ForEachIndex(draw_count, "drawing models", progress, [&](Index i) {
    const FokkerPlanckSolution drawn(Model(sampler.Draw(seed, i, kLinearResponseAmplitude)),
                                     solutions.coarse.grid());
    result.deviations.col(i) = (drawn.ComputeDissipation() - result.vector) /
                               (kLinearResponseAmplitude * std::sqrt(draw_count));
  });
  return result;
}

// Projects v on test functions f. Integration by parts gives <f v_i> = <f V_i + D_ij df/dx_j>,
// which needs samples of the stationary distribution but not its density. Under order 2, i and j
// are the velocities, and V is the part of the force that is odd in them.
// The rate is the maximum of <f . v>^2 / <f' D f> over vectors f of those functions.
class CurrentProjection {
 public:
  explicit CurrentProjection(const Model& estimate)
      : estimate_(estimate),
        basis_(estimate.description(), estimate.dimension(), /*max_degree=*/3,
               /*max_term_count=*/28),
        noisy_count_(estimate.dimension() / estimate.description().order) {}

  Vector Project(const Model& model, const Matrix& states) const {
    Matrix gram;
    Matrix moments;
    FieldEvaluator estimate(estimate_.data());
    for (Index first = 0; first < states.rows(); first += kProjectionBlockRows)
      AddBlock(model, estimate, states.middleRows(first, kProjectionBlockRows), gram, moments);
    return ComputeRidgeWhitener(gram) * moments.reshaped() / std::sqrt(states.rows());
  }

 private:
  // With the estimate's drift among them, the projection is also exact as the noise vanishes.
  Matrix EvaluateTestFunctions(FieldEvaluator& estimate, const Matrix& states) const {
    const Matrix polynomials = basis_.Evaluate(states);
    Matrix drift(states.rows(), states.cols());
    estimate.EvaluateDrift(states, drift);
    Matrix values(states.rows(), polynomials.cols() + noisy_count_);
    values << polynomials, drift.rightCols(noisy_count_);
    return values;
  }

  void AddBlock(const Model& model, FieldEvaluator& estimate, Matrix states, Matrix& gram,
                Matrix& moments) const {
    const Index d = states.cols();
    const Index m = noisy_count_;
    const Evaluation field = model.Evaluate(Rows(states), {.diffusion = true});
    Matrix drift = field.drift.rightCols(m);
    if (m < d) {
      Rows reversed = states;
      reversed.rightCols(m) *= -1;
      drift = (drift - model.Evaluate(reversed).drift.rightCols(m)) / 2;
    }
    // Entry (i, j) of the noisy coordinates' D is in column i + j m.
    Matrix diffusion = Matrix::Zero(states.rows(), m * m);
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j < m && field.diffusion.cols() > d; ++j)
        diffusion.col(i + j * m) = field.diffusion.col((d - m + i) * d + d - m + j);
      if (field.diffusion.cols() == d) diffusion.col(i + i * m) = field.diffusion.col(i);
    }

    const Matrix values = EvaluateTestFunctions(estimate, states);
    const Index count = values.cols();
    gram.conservativeResizeLike(Matrix::Zero(count * m, count * m));
    moments.conservativeResizeLike(Matrix::Zero(count, m));
    moments += MultiplyTransposed(values, drift);
    // A constant D makes all blocks of the Gram matrix multiples of one.
    const bool is_constant =
        ((diffusion.colwise().maxCoeff() - diffusion.colwise().minCoeff()).array() <=
         kConstantDiffusionTolerance * diffusion.row(0).array().abs())
            .all();
    const Matrix unweighted = is_constant ? ComputeGram(values) : Matrix();
    for (Index j = 0; j < m; ++j) {
      const double step = kTestFunctionStep * basis_.GetScale(d - m + j);
      Matrix shifted = states;
      shifted.col(d - m + j).array() += step;
      moments += MultiplyTransposed(EvaluateTestFunctions(estimate, shifted) - values,
                                    diffusion.middleCols(j * m, m)) /
                 step;
      for (Index i = 0; i <= j; ++i) {
        const Matrix block =
            is_constant
                ? Matrix(diffusion(0, i + j * m) * unweighted)
                : MultiplyTransposed(values, diffusion.col(i + j * m).asDiagonal() * values);
        gram.block(i * count, j * count, count, count) += block;
        if (i < j) gram.block(j * count, i * count, count, count) += block;
      }
    }
  }

  const Model& estimate_;
  PolynomialBasis basis_;
  Index noisy_count_;
};

Dissipation ComputeSimulatedDissipation(const Model& model, std::uint64_t seed,
                                        const Progress& progress) {
  constexpr Index kRuns = StationarySimulation::kRunCount;
  constexpr Index kDraws = StationarySimulation::kDrawCount;
  CheckStationaryState(model.data(), /*outside_fraction=*/0);
  if (std::ranges::any_of(model.data().units,
                          [](const Unit& unit) { return !unit.boundaries.empty(); })) {
    throw FailedPrecondition(
        "entropy production is not supported for a model with boundaries, unless the Fokker-Planck "
        "equation applies to it");
  }
  const StationarySimulation simulation(model.data(), seed);
  const CurrentProjection projection(model);
  std::vector<int> coordinates(model.dimension());
  std::iota(coordinates.begin(), coordinates.end(), 0);

  std::vector<Vector> runs(kRuns);
  Vector outside_fractions(kRuns);
  ForEachIndex(kRuns, "simulating", progress, [&](Index i) {
    const StationaryRun run = simulation.Run(model.data(), i, coordinates, kProjectionStride);
    outside_fractions[i] = run.ComputeOutsideFraction();
    runs[i] = projection.Project(model, run.states);
  });
  CheckStationaryState(model.data(), outside_fractions.mean());
  Dissipation result{.vector = Vector::Zero(runs.front().size()),
                     .deviations = Matrix(runs.front().size(), kDraws + kRuns),
                     .summary = {.method = StationaryMethod::kSimulation,
                                 .outside_share = outside_fractions.mean()}};
  for (const Vector& run : runs) result.vector += run / kRuns;
  result.squared_norm = result.vector.squaredNorm();
  for (Index i = 0; i < kRuns; ++i)
    result.deviations.col(kDraws + i) = (runs[i] - result.vector) / std::sqrt(kRuns * (kRuns - 1));

  const PosteriorSampler sampler(model.data());
  ForEachIndex(kDraws, "drawing models", progress, [&](Index i) {
    const Model draw(sampler.Draw(seed, i));
    const StationaryRun run =
        simulation.Run(draw.data(), i % kRuns, coordinates, kProjectionStride);
    result.deviations.col(i) =
        (projection.Project(draw, run.states) - runs[i % kRuns]) / std::sqrt(kDraws);
  });
  return result;
}

// If u has a normal error of covariance S, then |u|^2 has the bias tr S and the variance
// 4 u' S u + 2 tr S^2, at the true u.
EntropyProduction SummarizeDissipation(const Dissipation& dissipation) {
  Matrix gram = ComputeGram(dissipation.deviations);
  const double bias = gram.trace();
  gram.diagonal().setZero();  // The other entries estimate tr S^2 without bias.
  const double null_variance = 2 * gram.squaredNorm() / (1 - 1 / static_cast<double>(gram.rows())) +
                               std::pow(dissipation.numerical_error, 2);
  const double rate = dissipation.squared_norm - bias;
  // The variance at a true rate r is about slope r + null_variance.
  const double slope = 4 * (dissipation.deviations.transpose() * dissipation.vector).squaredNorm() /
                       (dissipation.vector.squaredNorm() + 1e-300);
  const double value = std::max(rate, 0.0);
  // The interval holds the r that are within 1.96 of their own standard errors.
  const double z_squared = kNormalQuantile975 * kNormalQuantile975;
  const double shift = z_squared * slope / 2;
  const double half_width = std::sqrt(shift * shift + z_squared * (slope * value + null_variance));
  return {{value, std::sqrt(slope * value + null_variance),
           std::max(value + shift - half_width, 0.0), value + shift + half_width},
          ComputeGammaTail(dissipation.squared_norm, bias, null_variance),
          dissipation.summary};
}

void CheckEntropyModel(const Model& model) {
  if (model.dimension() > kMaxEntropyDimension) {
    throw LimitExceeded("the model has {} coordinates, over the limit of {} for entropy production",
                        model.dimension(), kMaxEntropyDimension);
  }
  if (GetFitError(model.data()) == FitError::kNone) {
    throw FailedPrecondition(
        "entropy production needs standard errors to remove its bias, and this model has none: it "
        "is a draw, or needs a fit with `method=auto`");
  }
  if (std::ranges::any_of(model.data().units, [](const Unit& unit) { return !unit.jumps.empty(); }))
    throw FailedPrecondition("entropy production is not supported for a model with jumps");
  if (model.data().colored_noise.variance.size() > 0) {
    throw FailedPrecondition(
        "the entropy production of a model with colored noise is not defined, since the data do "
        "not show how that noise behaves under time reversal");
  }
}

}  // namespace

EntropyProduction ComputeEntropyProduction(const Model& model, const EntropyOptions& options,
                                           const Progress& progress) {
  CheckEntropyModel(model);
  const std::uint64_t seed = options.seed;
  if (!model.description().system.covariates.empty() || !options.scenario.covariates.empty()) {
    EntropyProduction result =
        ComputeEntropyProduction(*FixCovariates(model, options.scenario), {seed}, progress);
    result.summary.notes.emplace_back(kFixedCovariatesNote);
    return result;
  }
  const std::optional<FokkerPlanckPair> solutions = SolveFokkerPlanck(model);
  EntropyProduction result =
      SummarizeDissipation(solutions ? ComputeGridDissipation(model, *solutions, seed, progress)
                                     : ComputeSimulatedDissipation(model, seed, progress));
  result.summary.fit_error = GetFitError(model.data());
  return result;
}

}  // namespace driftfield
