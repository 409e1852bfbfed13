#include "core/estimation/parametric/form_estimator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/diagnostics/moment_tests.h"
#include "core/errors.h"
#include "core/estimation/equations.h"
#include "core/estimation/noise_errors.h"
#include "core/estimation/parametric/added_terms.h"
#include "core/estimation/parametric/form_scores.h"
#include "core/estimation/parametric/form_start.h"
#include "core/estimation/state_space/innovation_tests.h"
#include "core/expression/formatting.h"
#include "core/formulas/formula_search.h"
#include "core/formulas/least_squares.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {
namespace {

constexpr double kFormStartRows = 32768;  // A longer record is first fitted on this many.
constexpr double kMaxRejectingPValue = 0.01;
// The variance of a parameter over that with all others known. Beyond it, only rounding is left.
constexpr double kMaxVarianceInflationFactor = 1e10;

// A pass leaves this term out of its log-likelihood.
double ComputeLikelihoodConstant(const RowSource& source) {
  Index value_count = 0;
  for (Index block = 0; block < source.CountBlocks(); ++block)
    value_count += source.LoadBlock(block).values.array().isFinite().count();
  return -0.5 * std::log(2 * std::numbers::pi) * static_cast<double>(value_count);
}

void CheckParametersAreDetermined(const FormFit& fit, const Matrix& root) {
  const ParametricForm& form = fit.iterate.form;
  std::vector<std::string> names;
  for (Index k = 0; k < root.cols(); ++k) {
    const double information =
        fit.pass.statistics.quadratic.gram.diagonal()[fit.pass.parameter_columns[k]];
    if (!(information > 1e-12 &&
          information * root.col(k).squaredNorm() < kMaxVarianceInflationFactor))
      names.push_back(form.parameter_names[k]);
  }
  if (names.empty()) return;
  throw FailedPrecondition(
      "the data do not determine the parameter(s) {}, whose effects are zero or the same as "
      "others'; replace one by a number, and check that each coordinate is spelled as in {}",
      fmt::join(names, ", "), fmt::join(form.input_names, ", "));
}

// The standard deviation of each parameter's score, over that under white Gaussian innovations.
Vector ComputeErrorInflations(const FormFit& fit) {
  const ParametricForm& form = fit.iterate.form;
  const FilterStatistics& statistics = fit.pass.statistics;
  const Vector drift_inflations = ComputeVarianceInflations(statistics, true);
  Vector inflations = Vector::Ones(fit.iterate.values.size());
  for (Index k = 0; k < inflations.size(); ++k) {
    for (Index j = 0; j < drift_inflations.size(); ++j) {
      if (UsesParameter(form.drifts[j], k))
        inflations[k] = std::max(inflations[k], drift_inflations[j]);
      if (UsesParameter(form.amplitudes[j], k))
        inflations[k] = std::max(inflations[k], ComputeSquareInflation(statistics.innovations[j]));
    }
  }
  return inflations.cwiseSqrt();
}

// F, where F F' is the covariance of the parameters in their units.
Matrix ComputeErrorFactor(const FormFit& fit, const Vector& omission_variances) {
  const FormPass& pass = fit.pass;
  const Index count = fit.iterate.values.size();
  const std::vector<Index> columns = JoinIndices(
      pass.parameter_columns, JoinIndices(pass.free_noise_columns, pass.free_drift_columns));
  const Matrix root =
      FactorInverseGram(pass.statistics.quadratic.gram(columns, columns)).leftCols(count);
  CheckParametersAreDetermined(fit, root);
  Matrix factor(count, root.rows() + 1);
  factor << ComputeErrorInflations(fit).asDiagonal() * root.transpose(), fit.remaining_step;
  // The terms left out widen each error, and keep the correlations.
  const Eigen::ArrayXd variances = factor.rowwise().squaredNorm();
  return (1 + omission_variances.array() / variances).sqrt().matrix().asDiagonal() * factor;
}

// Replaces a free fit by that of the form, and then describes it.
class FormEstimator {
 public:
  FormEstimator(ParametricForm form, double min_z_score)
      : form_(std::move(form)), min_z_score_(min_z_score) {}

  FilterFit Refit(const FilterProblem& problem, FilterFit free_fit) {
    FilterProblem sample = problem;
    sample.source = problem.source.Subsample(kFormStartRows);
    fit_ = MaximizeLikelihood(FindStartingIterate(form_, problem, free_fit), sample);
    if (sample.source.chunks.size() < problem.source.chunks.size())
      fit_ = MaximizeLikelihood(std::move(fit_.iterate), problem);
    const Vector omission_variances = SelectAddedTerms(problem, min_z_score_, fit_);
    if (!std::ranges::all_of(form_.drifts, &FormEquation::IsGiven))
      fit_.pass = RunFormPass(fit_.iterate, problem, {.includes_free_drifts = true});
    const auto [test, inflation] = TestForm(problem, fit_.iterate, free_fit.iterate);
    error_factor_ = std::sqrt(inflation) * ComputeErrorFactor(fit_, omission_variances);

    const double constant = ComputeLikelihoodConstant(problem.source);
    log_likelihood_ = constant + fit_.pass.statistics.log_likelihood;
    test_ = test;
    test_.free_log_likelihood =
        constant +
        RunFilterPass(free_fit.iterate, problem.source, PassDetail::kLikelihood, problem.checkpoint)
            .log_likelihood;
    return ReplaceFreeParts(std::move(free_fit));
  }

  void Describe(Estimate& estimate) const {
    const FormIterate& iterate = fit_.iterate;
    const ParametricForm& form = iterate.form;
    for (Index k = 0; k < iterate.values.size(); ++k) {
      estimate.parameters.push_back({form.parameter_names[k], iterate.values[k],
                                     iterate.units[k] * error_factor_.row(k).norm()});
    }
    estimate.log_likelihood = log_likelihood_;
    estimate.equation_test = test_;
    const Index count = std::ssize(form.drifts);
    for (Index j = 0; j < count; ++j) {
      Equation& equation = estimate.equations[(form.order - 1) * count + j];
      if (form.drifts[j].IsGiven()) DescribeDrift(j, equation);
      if (!form.amplitudes[j].IsGiven()) continue;
      DescribeDiffusion(j, equation);
      std::vector<Uncertainty>& uncertainties = estimate.units.front().diffusion_uncertainty;
      if (!uncertainties.empty())
        SetDiffusionErrors(j, uncertainties[(form.order - 1) * count + j], equation);
    }
    if (test_.p_value < kMaxRejectingPValue)
      estimate.verdicts.insert(estimate.verdicts.begin(), MakeRejectionVerdict());
  }

 private:
  Uncertainty MakeUncertainty(FormIterate::MakeFunction make, Index j) const {
    if (error_factor_.rows() == 0) return {{Term{}}, Matrix::Zero(1, 1)};
    return {fit_.iterate.MakeDerivativeTerms(make, j),
            ComputeLowRankFactor(error_factor_ * error_factor_.transpose(), 1e-14)};
  }

  // The candidate terms stay, with coefficients of zero, since the diagnostic tests use them.
  FilterFit ReplaceFreeParts(FilterFit fit) const {
    const FormPass& pass = fit_.pass;
    const ParametricForm& form = fit_.iterate.form;
    StateSpaceIterate iterate = fit_.iterate.Build(fit_.iterate.values);
    for (Index j = 0; j < iterate.coordinate_count(); ++j) {
      OutputIterate& output = iterate.outputs[j];
      const OutputIterate& free = fit.iterate.outputs[j];
      if (form.drifts[j].IsGiven()) {
        OutputRegression& regression = fit.last_step.regressions[j];
        regression.result = {.mean = output.drift,
                             .uncertainty = MakeUncertainty(&FormIterate::MakeDrift, j),
                             // A term of this kind gets no search for a formula.
                             .reported_terms = {Term{.kind = Term::Kind::kExpression}}};
        const Index count = output.drift.coefficients.size();
        regression.equations = {output.drift.terms, Matrix::Zero(count, count),
                                Vector::Zero(count)};
        regression.remaining_step.reset();
      }
      Expansion drift = free.drift;
      AddZeroTerms(output.drift.terms, drift);
      output.drift = {drift.terms, ExpressInTerms(output.drift, drift.terms)};
      output.drift_models = free.drift_models;
      if (!form.amplitudes[j].IsGiven()) output.diffusion_state = free.diffusion_state;
    }
    iterate.variance_inflation = ComputeVarianceInflations(pass.statistics, true);
    const Index size = iterate.ComputeOffsets().back() + std::ssize(iterate.noise_parameters);
    iterate.earlier_rows = {Matrix::Zero(size, size), Vector::Zero(size)};

    // The level of a given D stands for the parameters of its equation.
    std::vector<Index> drift_columns = pass.free_drift_columns;
    for (Index k = 0; k < fit_.iterate.values.size(); ++k) {
      const auto is_used = [&](const FormEquation& equation) { return UsesParameter(equation, k); };
      if (std::ranges::none_of(form.amplitudes, is_used))
        drift_columns.push_back(pass.parameter_columns[k]);
    }
    fit.last_step.noise_gram =
        MarginalizeColumns(pass.statistics.quadratic, pass.noise_columns, drift_columns).gram;
    fit.last_step.noise_gram.diagonal().array() += 1e-2;
    fit.iterate = std::move(iterate);
    fit.statistics = pass.statistics;
    fit.iteration_count = fit_.iteration_count;
    fit.has_converged = fit_.has_converged;
    return fit;
  }

  std::vector<std::string> ListInputs(const Expression& function) const {
    InputSet inputs = 0;
    for (const int input : ListLeaves(function, Operation::kVariable))
      inputs |= InputSet{1} << input;
    return SelectInputNames(inputs, form_.input_names);
  }

  // The whole function is one term, so that the terms' sum is right.
  std::vector<EquationTerm> MakeSingleTerm(const Expression& function) const {
    if (function == MakeNumber(0)) return {};
    return {{"(" + FormatExpression(function, form_.input_names, Notation::kPlain) + ")", 1, 0}};
  }

  void DescribeDrift(Index j, Equation& equation) const {
    const Expression drift = fit_.iterate.MakeDrift(j, fit_.iterate.values);
    equation.closed_form = true;
    equation.inputs = ListInputs(drift);
    equation.terms = MakeSingleTerm(drift);
    equation.drift_formula = FormatFormula(drift, form_.input_names, "V", equation.subject);
    equation.drift_formula.given = fit_.iterate.form.drifts[j].text;
  }

  void DescribeDiffusion(Index j, Equation& equation) const {
    const Expression diffusion =
        ApplyOperation(Operation::kPower,
                       BindParameters(form_.amplitudes[j].function, fit_.iterate.values),
                       MakeNumber(2)) /
        MakeNumber(2);
    if (equation.state_dependent_diffusion) equation.diffusion_terms = MakeSingleTerm(diffusion);
    equation.diffusion_formula = FormatFormula(diffusion, form_.input_names, "D", equation.subject);
    equation.diffusion_formula.given = form_.amplitudes[j].text;
  }

  void SetDiffusionErrors(Index j, Uncertainty& uncertainty, Equation& equation) const {
    const FormIterate& iterate = fit_.iterate;
    const Matrix& states = iterate.base.states;
    const Vector diffusion =
        EvaluateExpression(iterate.MakeLogDiffusion(j, iterate.values), states).array().exp();
    uncertainty = MakeUncertainty(&FormIterate::MakeLogDiffusion, j);
    equation.mean_diffusion_se =
        equation.mean_diffusion *
        ComputeRelativeDiffusionError(
            uncertainty, {iterate.base.ComputeFeatures(states), Vector::Ones(states.rows())},
            diffusion);
  }

  Verdict MakeRejectionVerdict() const {
    const bool is_drift = test_.drift_p_value.value_or(1) < 2 * kMaxRejectingPValue;
    const bool is_diffusion = test_.diffusion_p_value.value_or(1) < 2 * kMaxRejectingPValue;
    Verdict verdict{VerdictKind::kWrongStructure};
    for (std::size_t j = 0; j < form_.drifts.size(); ++j) {
      if ((is_drift && form_.drifts[j].IsGiven()) ||
          (is_diffusion && form_.amplitudes[j].IsGiven()))
        verdict.subjects.push_back(form_.GetSubject(j));
    }
    verdict.message = fmt::format(
        "The data reject the given form of the {} (p = {:.2g}, threshold {}). The parameters are "
        "those of its best approximation, and their errors do not cover the difference. A fit "
        "without the equations shows what they miss.",
        is_drift && is_diffusion ? "drift and the diffusion"
        : is_drift               ? "drift"
                                 : "diffusion",
        test_.p_value, kMaxRejectingPValue);
    return verdict;
  }

  ParametricForm form_;  // As the caller gave it.
  double min_z_score_;
  FormFit fit_;
  Matrix error_factor_;
  double log_likelihood_ = 0;
  EquationTest test_;
};

}  // namespace

StateSpaceEstimate EstimateGivenForm(const Dataset& dataset, const FitOptions& options,
                                     const Progress& progress) {
  const ParametricForm form = ParseGivenForm(dataset.system(), options);
  FormEstimator estimator(form, ComputeTermZScoreThreshold(dataset.system()));
  StateSpaceEstimate result =
      EstimateStateSpace(dataset, MakeFreeFitOptions(options, form), progress,
                         [&](const FilterProblem& problem, FilterFit free_fit) {
                           return estimator.Refit(problem, std::move(free_fit));
                         });
  estimator.Describe(result.estimate);
  result.estimate.selection =
      fmt::format("Fitted the given equations by maximum likelihood, as {} order with {} noise.",
                  form.order == 2 ? "second" : "first",
                  options.noise_model == NoiseModel::kColored ? "colored" : "white");
  return result;
}

}  // namespace driftfield
