#include "core/estimation/parametric/form_scores.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/basis/term_list.h"
#include "core/estimation/state_space/innovation_tests.h"
#include "core/formulas/least_squares.h"
#include "core/numerics/distributions.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

double CombineByBonferroni(const std::vector<double>& p_values) {
  if (p_values.empty()) return 1;
  return std::min(static_cast<double>(p_values.size()) * std::ranges::min(p_values), 1.0);
}

// Tests the columns up to each level in turn, given the first `nuisance_count`. `levels` has one
// entry for each further column. Low levels have more power against simple departures.
double TestNestedColumns(QuadraticModel quadratic, Index nuisance_count,
                         const std::vector<int>& levels) {
  std::map<int, std::vector<Index>> blocks = {{-1, ListIndices(0, nuisance_count)}};
  for (Index i = 0; i < std::ssize(levels); ++i) blocks[levels[i]].push_back(nuisance_count + i);
  const Vector sums_of_squares = quadratic.gram.diagonal();
  std::vector<double> p_values;
  double chi_square = 0;
  int degrees_of_freedom = 0;
  for (const auto& [level, columns] : blocks) {
    const int previous_count = degrees_of_freedom;
    for (const Index i : columns) {  // Gaussian elimination, which skips what is spanned.
      const double pivot = quadratic.gram(i, i);
      if (!(pivot > (level < 0 ? 1e-12 : kMinUnspannedFraction) * sums_of_squares[i])) continue;
      const double score = quadratic.gradient[i];
      const Vector column = quadratic.gram.col(i);
      quadratic.gradient -= column * (score / pivot);
      quadratic.gram.noalias() -= (column / pivot) * column.transpose();
      if (level < 0) continue;
      chi_square += score * score / pivot;
      ++degrees_of_freedom;
    }
    if (degrees_of_freedom > previous_count)
      p_values.push_back(ComputeGammaTail(chi_square, degrees_of_freedom, 2 * degrees_of_freedom));
  }
  return CombineByBonferroni(p_values);
}

// Polynomials by degree up to 3, and then all others and the free fit's terms.
void TestDrifts(const FilterProblem& problem, const FormIterate& iterate,
                const StateSpaceIterate& free, FormTest& result) {
  constexpr int kLastLevel = 4;
  std::vector<std::vector<Term>> terms(free.outputs.size());
  std::vector<int> levels;
  for (std::size_t j = 0; j < terms.size(); ++j) {
    if (!iterate.form.drifts[j].IsGiven()) continue;
    terms[j] = free.MakeDriftPrior().MakeBaseTerms();
    const CandidateModels& models = free.outputs[j].drift_models;
    for (const ActiveTerm& active_term : models.models.empty() ? ActiveSet{} : models.models[0])
      AddMissingTerms({models.terms[active_term.term]}, terms[j]);
    for (const Term& term : terms[j]) {
      levels.insert(levels.end(), term.column_count(),
                    std::clamp(Prior::GetFamily(term), 1, kLastLevel));
    }
  }
  const DriftScores scores = ComputeDriftScores(problem, iterate, std::move(terms));
  result.test.drift_p_value = TestNestedColumns(scores.quadratic, iterate.values.size(), levels);
  result.truncation_inflation = scores.truncation_inflation;
}

// The level of log D and its slopes, and then its curvatures. These are bounded functions of the
// features, since squared innovations have heavy tails.
double TestDiffusions(const FilterProblem& problem, const FormIterate& iterate,
                      double truncation_inflation) {
  const Index feature_count = iterate.base.input_map.feature_count();
  const int max_power = feature_count == 1 ? 4 : 2;
  FormPassOptions options{.includes_free_drifts = true};
  std::vector<int> levels;
  for (Index j = 0; j < iterate.base.coordinate_count(); ++j) {
    if (!iterate.form.amplitudes[j].IsGiven()) continue;
    options.diffusion_candidates.emplace_back(j, MakeNumber(1));
    levels.push_back(1);
    for (Index feature = 0; feature < feature_count; ++feature) {
      const Expression bounded =
          ApplyOperation(Operation::kTanh, MakeVariable(feature) * MakeNumber(0.4));
      for (int power = 1; power <= max_power; ++power) {
        options.diffusion_candidates.emplace_back(
            j, ApplyOperation(Operation::kPower, bounded, MakeNumber(power)));
        levels.push_back(std::min(power, 3));
      }
    }
  }
  const FormPass pass = RunFormPass(iterate, problem, options);
  const std::vector<Index> nuisance = JoinIndices(
      JoinIndices(pass.parameter_columns, pass.free_noise_columns), pass.free_drift_columns);
  QuadraticModel quadratic = MarginalizeColumns(pass.statistics.quadratic,
                                                JoinIndices(nuisance, pass.candidate_columns), {});
  double inflation = 1;
  for (const auto& [j, function] : options.diffusion_candidates)
    inflation = std::max(inflation, ComputeSquareInflation(pass.statistics.innovations[j]));
  quadratic.gram /= inflation * truncation_inflation;
  quadratic.gradient /= inflation * truncation_inflation;
  return TestNestedColumns(std::move(quadratic), std::ssize(nuisance), levels);
}

}  // namespace

// The parameters act through their derivative terms, which span some candidates exactly.
DriftScores ComputeDriftScores(const FilterProblem& problem, const FormIterate& iterate,
                               std::vector<std::vector<Term>> terms) {
  const Index parameter_count = iterate.values.size();
  StateSpaceIterate built = iterate.Build(iterate.values);
  Index count = parameter_count;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (!iterate.form.drifts[j].IsGiven()) continue;
    count += CountColumns(terms[j]);
    std::vector<Term> leading = iterate.MakeDerivativeTerms(&FormIterate::MakeDrift, j);
    leading.push_back(
        MakeExpressionTerm(iterate.MakeDrift(j, iterate.values), iterate.base.input_map));
    terms[j].insert(terms[j].begin(), leading.begin(), leading.end());
    AddZeroTerms(terms[j], built.outputs[j].drift);
  }
  const FilterStatistics statistics =
      RunFilterPass(built, problem.source, PassDetail::kQuadratic, problem.checkpoint);
  const QuadraticModel& all = statistics.quadratic;
  const std::vector<Index> offsets = built.ComputeOffsets();
  std::vector<Index> nuisance = ListIndices(offsets.back(), std::ssize(built.noise_parameters));
  Matrix selection = Matrix::Zero(all.gradient.size(), count + all.gradient.size());
  const Vector inflations = ComputeVarianceInflations(statistics, false);
  double inflation = 1;
  DriftScores scores{.signals = Vector::Zero(std::ssize(terms))};
  Index next = parameter_count;
  for (Index j = 0; j < std::ssize(terms); ++j) {
    if (terms[j].empty()) {
      nuisance = JoinIndices(nuisance, ListIndices(offsets[j], offsets[j + 1] - offsets[j]));
      continue;
    }
    const std::vector<Index> columns = FindColumns(terms[j], built.outputs[j].drift.terms);
    for (Index k = 0; k < std::ssize(columns); ++k) {
      if (k != parameter_count)
        selection(offsets[j] + columns[k], k < parameter_count ? k : next++) = 1;
    }
    scores.signals[j] = all.gram.diagonal()[offsets[j] + columns[parameter_count]] / inflations[j];
    inflation = std::max(inflation, inflations[j]);
  }
  // The Runge-Kutta rule has a relative error of about (rate x substep)^4 / 50, where that product
  // is at most 0.4.
  const double coarseness = std::min(
      built.median_step / ComputeMaxSubstep(MakeStateSpaceModel(built), built.states), 1.0);
  const double relative_error = std::max(std::pow(0.4 * coarseness, 4) / 50, 1e-6);
  scores.truncation_inflation += scores.signals.sum() * relative_error * relative_error;
  inflation *= scores.truncation_inflation;
  for (const Index column : nuisance) selection(column, next++) = 1;
  scores.quadratic =
      MarginalizeColumns({MultiplyTransposed(selection, Multiply(all.gram, selection)) / inflation,
                          MultiplyTransposed(selection, all.gradient) / inflation},
                         ListIndices(0, count), ListIndices(count, std::ssize(nuisance)));
  return scores;
}

FormTest TestForm(const FilterProblem& problem, const FormIterate& iterate,
                  const StateSpaceIterate& free) {
  FormTest result;
  std::vector<double> p_values;
  if (std::ranges::any_of(iterate.form.drifts, &FormEquation::IsGiven)) {
    TestDrifts(problem, iterate, free, result);
    p_values.push_back(*result.test.drift_p_value);
  }
  if (std::ranges::any_of(iterate.form.amplitudes, &FormEquation::IsGiven))
    result.test.diffusion_p_value =
        p_values.emplace_back(TestDiffusions(problem, iterate, result.truncation_inflation));
  result.test.p_value = CombineByBonferroni(p_values);
  return result;
}

}  // namespace driftfield
