#include "core/estimation/state_space/filter_diagnostics.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/basis/term_list.h"
#include "core/estimation/state_space/innovation_tests.h"
#include "core/filtering/track_filter.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kBreakTestRows = 49152;
constexpr double kRegressionTestRows = 4096;
constexpr int kBreakTestSegmentCount = 3;

// The columns of output `j`'s constant and linear terms.
std::vector<Index> FindLinearColumns(const StateSpaceIterate& iterate, Index j) {
  const std::vector<Term>& terms = iterate.outputs[j].drift.terms;
  std::vector<Term> linear_terms;
  std::ranges::copy_if(terms, std::back_inserter(linear_terms), IsLinear);
  std::vector<Index> columns = FindColumns(linear_terms, terms);
  for (Index& column : columns) column += iterate.ComputeOffsets()[j];
  return columns;
}

// The chi-square that a step on `columns` alone would explain.
double ComputeScoreChiSquare(const QuadraticModel& quadratic, const std::vector<Index>& columns) {
  Matrix gram = quadratic.gram(columns, columns);
  gram.diagonal() = gram.diagonal().array() * (1 + 1e-8) + 1e-200;
  const std::optional<Matrix> root = ComputeInverseCholesky(gram);
  return root ? (*root * quadratic.gradient(columns)).squaredNorm() : 0;
}

// A Chow test of the drift between `segments`, and a test of the ratio of their innovations'
// variances.
std::optional<StructuralBreak> TestBreak(const StateSpaceIterate& iterate, Index j,
                                         const std::vector<FilterStatistics>& segments,
                                         StructuralBreak::Segments kind, double margin) {
  const std::vector<Index> columns = FindLinearColumns(iterate, j);
  QuadraticModel pooled{0 * segments[0].quadratic.gram, 0 * segments[0].quadratic.gradient};
  double chi_square = 0;
  double min_variance = HUGE_VAL;
  double max_variance = 0;
  double min_count = HUGE_VAL;
  for (const FilterStatistics& segment : segments) {
    pooled.gram += segment.quadratic.gram;
    pooled.gradient += segment.quadratic.gradient;
    chi_square += ComputeScoreChiSquare(segment.quadratic, columns);
    const InnovationSums& sums = segment.innovations[j];
    if (sums.count < kThresholds.moments_min_step_count) continue;
    min_variance = std::min(min_variance, sums.squares / sums.count);
    max_variance = std::max(max_variance, sums.squares / sums.count);
    min_count = std::min(min_count, sums.count);
  }
  const double inflation = iterate.variance_inflation[j];
  chi_square = (chi_square - ComputeScoreChiSquare(pooled, columns)) /
               (margin * inflation * std::max(max_variance, 1.0));
  const TestResult drift =
      TestChiSquare(chi_square, static_cast<double>(columns.size() * (segments.size() - 1)),
                    kThresholds.segment_chi_square, min_count);
  if (drift.IsSignificant()) return StructuralBreak{kind, StructuralBreak::Quantity::kDrift, drift};
  // The log of a ratio of two variances has the standard error sqrt(4 / n).
  const TestResult diffusion{
      max_variance / min_variance,
      std::exp(std::max(kThresholds.break_min_log_variance_ratio,
                        kThresholds.break_variance_z_score * std::sqrt(4 * inflation / min_count))),
      min_count};
  if (diffusion.IsSignificant())
    return StructuralBreak{kind, StructuralBreak::Quantity::kDiffusion, diffusion};
  return {};
}

// The same model with only the columns that TestBreak reads, and those in use.
StateSpaceIterate RemoveUnusedColumns(StateSpaceIterate iterate) {
  iterate.noise_parameters.clear();
  for (OutputIterate& output : iterate.outputs) {
    const Expansion drift = RemoveZeroTerms(output.drift);
    std::erase_if(output.drift.terms, [&](const Term& term) {
      return !IsLinear(term) && FindTerm(term, drift.terms) == drift.terms.size();
    });
    output.drift.coefficients = ExpressInTerms(drift, output.drift.terms);
  }
  return iterate;
}

// For each coordinate, the mean squared error of the filter's predictions over that of a regression
// of the increments on the row before. Errors are bounded, since the filter follows outliers in
// part.
std::vector<TestResult> CompareFilterWithRegression(const FilterProblem& problem,
                                                    const StateSpaceIterate& iterate) {
  constexpr double kMaxRelativeStep = 3;
  constexpr double kMaxErrorZScore = 3;
  const RowBlock block = problem.source.Subsample(kRegressionTestRows).LoadBlock(0);
  const Index d = block.values.cols();
  std::vector<Index> rows, previous_rows;
  for (Index row = 1; row < block.steps.size(); ++row) {
    if (block.steps.segment(row - 1, 2).minCoeff() == 0 ||
        block.steps.segment(row - 1, 2).maxCoeff() > kMaxRelativeStep * problem.median_step ||
        block.values.middleRows(row - 1, 2).hasNaN())
      continue;
    rows.push_back(row);
    previous_rows.push_back(row - 1);
  }
  std::vector<TestResult> results(d);
  const auto degrees_of_freedom = static_cast<double>(std::ssize(rows) - d - 1);
  if (degrees_of_freedom < kThresholds.moments_min_step_count) return results;
  const Matrix starts = block.values(previous_rows, Eigen::all);
  Matrix design = Matrix::Ones(starts.rows(), d + 1);
  design.rightCols(d) = starts.rowwise() - starts.colwise().mean();
  design.array().colwise() *= block.steps(rows).array();
  const Matrix gram = ComputeGram(design);
  const Prediction prediction = PredictRows(MakeStateSpaceModel(iterate), iterate.states, block,
                                            /*lead=*/1, {}, kDiagnosticSegmentRows);
  for (Index j = 0; j < d; ++j) {
    const Vector increments = block.values(rows, j) - starts.col(j);
    const std::optional<Vector> slopes =
        SolvePositiveDefinite(gram, MultiplyTransposed(design, increments));
    if (!slopes) break;
    const Eigen::ArrayXd linear = (increments - design * *slopes).array().square();
    const Eigen::ArrayXd filtered =
        (block.values(rows, j) - prediction.mean(rows, j)).array().square();
    const double bound = kMaxErrorZScore * kMaxErrorZScore * linear.mean();
    // An exactly linear flow leaves the regression nothing but rounding errors.
    const double floor = (1 - kThresholds.exact_explained_fraction) * increments.squaredNorm();
    const double chance_gain = TestChiSquare(0, static_cast<double>(d + 1),
                                             kThresholds.segment_chi_square, degrees_of_freedom)
                                   .threshold *
                               iterate.variance_inflation[j] / degrees_of_freedom;
    results[j] = {filtered.min(bound).sum() / std::max(linear.min(bound).sum(), floor),
                  kThresholds.poor_fit_residual_ratio + chance_gain, degrees_of_freedom};
  }
  return results;
}

}  // namespace

Diagnostics DiagnoseFilterFit(const System& system, const FilterProblem& problem,
                              const FilterFit& fit, const std::vector<Equation>& equations) {
  const StateSpaceIterate iterate = RemoveUnusedColumns(fit.iterate);
  std::vector<FilterStatistics> thirds(kBreakTestSegmentCount);
  tbb::parallel_for(0, kBreakTestSegmentCount, [&](int i) {
    RowSource source = problem.source.Subsample(kBreakTestRows);
    source.begin_fraction = static_cast<double>(i) / kBreakTestSegmentCount;
    source.end_fraction = static_cast<double>(i + 1) / kBreakTestSegmentCount;
    thirds[i] = RunFilterPass(iterate, source, PassDetail::kQuadratic, problem.checkpoint);
  });

  const std::vector<TestResult> excess_residuals =
      CompareFilterWithRegression(problem, fit.iterate);
  Diagnostics diagnostics{.outlier_step_count = fit.statistics.outlier_count};
  const Index d = iterate.coordinate_count();
  for (Index j = 0; j < d; ++j) {
    const InnovationSums& sums = fit.statistics.innovations[j];
    const Equation& forced = equations[(iterate.order - 1) * d + j];
    const double measurement_variance = equations[j].measurement_variance;
    const WhitenessTest whiteness = TestWhiteness(sums);
    OutputDiagnostics& output = diagnostics.outputs.emplace_back(OutputDiagnostics{
        .name = system.coordinates[j].name,
        .measurement_variance = measurement_variance,
        .is_drift_zero = forced.closed_form && forced.terms.empty(),
        .structural_break =
            TestBreak(iterate, j, thirds, StructuralBreak::Segments::kThirdsOfDataset, 1)});
    output.excess_residual = excess_residuals[j];
    std::ranges::copy_if(problem.source.clipped_ranges,
                         std::back_inserter(output.exclusion_intervals),
                         [&](const ExclusionInterval& range) { return range.coordinate == j; });
    // The diffusions are the first noise parameters, and the information is that of a relative
    // step.
    const double diffusion_error = 1 / std::sqrt(std::max(fit.last_step.noise_gram(j, j), 1e-12));
    output.diffusion_relative_error = {diffusion_error, kThresholds.max_diffusion_relative_error,
                                       sums.count};
    // Without any noise, the innovations are the fit's own approximation error.
    if (iterate.order == 1 &&
        1 - forced.explained_share < kThresholds.noiseless_max_unexplained_fraction) {
      output.structural_break.reset();
      continue;
    }
    if (whiteness.portmanteau_z_score > kThresholds.lag1_z_score)
      output.max_autocorrelation = {std::abs(whiteness.strongest_autocorrelation),
                                    kThresholds.lag1_autocorrelation, sums.count};
    if (whiteness.long_run_z_score > kThresholds.long_run_z_score)
      output.long_run_variance = {whiteness.long_run_variance_ratio,
                                  kThresholds.long_run_variance_ratio, sums.count};
    if (problem.coordinates.empty()) continue;
    // What a step's dynamics add to the uncertainty, beside what all states differ by.
    const double step_variance =
        std::min(problem.coordinates[j].mean_squared_increment - 2 * measurement_variance,
                 sums.variances / sums.count);
    output.increment_size = {
        std::sqrt(std::max(step_variance, 0.0)) / problem.coordinates[j].scale.scale,
        kThresholds.coarse_increment *
            (1 + kThresholds.coarse_sampling_margin / std::sqrt(sums.count + 1)),
        sums.count};
  }
  return diagnostics;
}

std::vector<std::optional<StructuralBreak>> TestBreaksAtAppend(const FilterProblem& problem,
                                                               const StateSpaceIterate& iterate) {
  // The earlier rows' innovations have variance 1, which they determine far better than the new
  // ones.
  const std::vector<FilterStatistics> segments = {
      {.quadratic = iterate.earlier_rows,
       .innovations =
           std::vector<InnovationSums>(iterate.outputs.size(), {.count = 1e15, .squares = 1e15})},
      RunFilterPass(iterate, problem.source.Subsample(kBreakTestRows), PassDetail::kQuadratic,
                    problem.checkpoint)};
  std::vector<std::optional<StructuralBreak>> breaks;
  for (Index j = 0; j < iterate.coordinate_count(); ++j)
    breaks.push_back(TestBreak(iterate, j, segments,
                               StructuralBreak::Segments::kBeforeAndAfterAppend,
                               kThresholds.append_break_margin));
  return breaks;
}

}  // namespace driftfield
