#include "core/estimation/state_space/diffusion_form.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/estimation/diffusion_update.h"

namespace driftfield {
namespace {

// A value whose variance is a fraction f diffusion counts as f^2 of a step without measurement
// noise.
constexpr double kStepsPerVarianceCell = 24;
constexpr double kMaxRoughAutocorrelation = 0.15;
constexpr double kLogDiffusionCeilingMargin = 1.5;  // Above the largest value in a cell.
constexpr int kMaxVarianceCellDepth = 9;
constexpr int kMinVarianceCellDepth = 2;
// Under measurement noise, a linear step can ask for a negative D.
constexpr double kMinRelativeExcess = -0.9;

// The relative excess of each cell's squared innovations, with weights that count steps.
BinnedSamples BinSquaredInnovations(const Matrix& features, const Eigen::ArrayXd& innovations,
                                    const Eigen::ArrayXd& fractions, int depth) {
  const std::vector<int> cells = KdPartition(features, depth).Locate(features);
  BinnedSamples sums{Matrix::Zero(Index{1} << depth, features.cols()),
                     Vector::Zero(Index{1} << depth), Vector::Zero(Index{1} << depth)};
  for (Index row = 0; row < features.rows(); ++row) {
    const double weight = fractions[row] * fractions[row];
    sums.features.row(cells[row]) += weight * features.row(row);
    sums.weights[cells[row]] += weight;
    sums.targets[cells[row]] += fractions[row] * (innovations[row] * innovations[row] - 1);
  }
  std::vector<Index> filled;
  for (Index cell = 0; cell < sums.size(); ++cell) {
    if (sums.weights[cell] > 0.5) filled.push_back(cell);
  }
  const Vector weights = sums.weights(filled);
  return {weights.cwiseInverse().asDiagonal() * sums.features(filled, Eigen::all), weights,
          sums.targets(filled).cwiseQuotient(weights).cwiseMax(kMinRelativeExcess)};
}

Matrix ComputeDiffusionFeatures(const StateSpaceIterate& iterate, Matrix inputs) {
  const Index d = iterate.coordinate_count();
  for (Index j = d; j < iterate.order * d && !iterate.diffusion_reads_velocity; ++j)
    inputs.col(j).setConstant(iterate.input_map.inputs[j].origin);
  return iterate.ComputeFeatures(inputs);
}

}  // namespace

double UpdateDiffusionForms(const FilterStatistics& statistics, SearchMode search_mode,
                            bool allows_autocorrelation, const std::function<void()>& checkpoint,
                            StateSpaceIterate& iterate) {
  Prior prior(iterate.input_map, Prior::Role::kLogDiffusion);
  prior.DeclareCovariates(prior.input_count() -
                          iterate.order * static_cast<int>(iterate.coordinate_count()));
  const SubstepSamples& substeps = statistics.samples;
  Vector chi_squares = Vector::Zero(iterate.coordinate_count());
  tbb::parallel_for(Index{0}, iterate.coordinate_count(), [&](Index i) {
    OutputIterate& output = iterate.outputs[i];
    const InnovationSums& sums = statistics.innovations[i];
    const bool is_smooth =
        !allows_autocorrelation && sums.lag_products[0] > kMaxRoughAutocorrelation * sums.squares;
    if ((search_mode == SearchMode::kRefit || is_smooth) && output.log_diffusion.terms.size() == 1)
      return;
    std::vector<Index> rows;
    for (Index row = 0; row < substeps.innovations.rows(); ++row) {
      if (substeps.innovations(row, i) != 0) rows.push_back(row);
    }
    const Vector innovations = substeps.innovations(rows, i);
    const Vector fractions = substeps.diffusion_fractions(rows, i);
    const int depth = std::min(std::ilogb(fractions.squaredNorm() / kStepsPerVarianceCell + 1e-9),
                               kMaxVarianceCellDepth);
    if (depth < kMinVarianceCellDepth) return;
    const BinnedSamples cells = BinSquaredInnovations(
        ComputeDiffusionFeatures(iterate, substeps.midpoints(rows, Eigen::all)), innovations,
        fractions, depth);
    ResidualMoments moments;
    moments.AddUnordered(innovations);
    const Expansion old = output.log_diffusion;
    const auto evaluate_old = [&](const Matrix& features) { return old.Evaluate(features); };
    output.log_diffusion = FitDiffusion({cells, moments, evaluate_old, {}, /*rate_times_step=*/0.1},
                                        prior, search_mode, checkpoint, output.diffusion_state)
                               .log_diffusion;
    Eigen::ArrayXd changes =
        output.log_diffusion.Evaluate(cells.features) - evaluate_old(cells.features);
    const Vector weights = cells.weights.array() * (1 + cells.targets.array());
    const double shift = std::log(weights.dot((-changes).exp().matrix()) / weights.sum());
    output.log_diffusion.coefficients[0] += shift;
    output.max_log_diffusion =
        output.log_diffusion.Evaluate(cells.features).maxCoeff() + kLogDiffusionCeilingMargin;
    chi_squares[i] = cells.weights.dot((changes + shift).square().matrix()) / 2;
  });
  return chi_squares.sum();
}

}  // namespace driftfield
