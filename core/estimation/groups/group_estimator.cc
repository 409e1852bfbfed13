#include "core/estimation/groups/group_estimator.h"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>

#include "core/data/system.h"
#include "core/errors.h"
#include "core/estimation/checks.h"
#include "core/estimation/diffusion_scale.h"
#include "core/estimation/equations.h"
#include "core/estimation/groups/departure_fit.h"
#include "core/estimation/groups/group_comparison.h"
#include "core/numerics/f_test.h"

namespace driftfield {
namespace {

constexpr int kMaxSharedRefits = 4;
// On the RMS, over the steps, of a refit's change in the tracks' log D.
constexpr double kLogDiffusionTolerance = 0.05;

// F with F F' = covariance - Cov(mean | all departures), in the basis' coefficients. The latter is
// the error that the shared law's own Uncertainty has.
Matrix FactorExcessCovariance(const FunctionDepartures& function, Matrix covariance) {
  covariance.diagonal().array() -= 1 / static_cast<double>(function.fit.track_departures.rows());
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(covariance);
  return function.to_basis * solver.eigenvectors() *
         solver.eigenvalues().cwiseMax(0).cwiseSqrt().asDiagonal();
}

void AppendErrorBlock(const std::vector<Term>& terms, const Matrix& block,
                      Uncertainty& uncertainty) {
  uncertainty.terms.insert(uncertainty.terms.end(), terms.begin(), terms.end());
  Matrix& factor = uncertainty.factor;
  factor.conservativeResizeLike(
      Matrix::Zero(factor.rows() + block.rows(), factor.cols() + block.cols()));
  factor.bottomRightCorner(block.rows(), block.cols()) = block;
}

// The standard errors of transform * x, for each row of `covariances` of x.
Rows TransformErrors(const Matrix& transform, const Rows& covariances) {
  const Index p = transform.cols();
  Rows errors(covariances.rows(), transform.rows());
  for (Index g = 0; g < covariances.rows(); ++g) {
    const Matrix covariance = covariances.row(g).reshaped(p, p);
    errors.row(g) =
        (transform * covariance).cwiseProduct(transform).rowwise().sum().cwiseAbs().cwiseSqrt();
  }
  return errors;
}

// The RMS departure between groups, and between the tracks of a group.
std::pair<double, double> ComputeVariation(const FunctionDepartures& function) {
  const MixedModelFit& fit = function.fit;
  const Eigen::Array2d explained =
      fit.slopes.array().square() * function.regressor_mean_squares.array();
  const double rms = function.to_basis(0, 0);  // Of each of the fit's functions.
  return {rms * std::sqrt(fit.variances.group_variances.sum() + explained[1]),
          rms * std::sqrt(fit.variances.track_variances.sum() + explained[0])};
}

// Around its own offset, a random walk seems confined: each track adds about 1.5 to the chi-square
// of a restoring force (Dickey and Fuller, 1979). So where the `pooled` drift reads no input, the
// tracks' slopes are fitted only if a test that no offset biases calls for them.
std::vector<TrackMotion> ClassifyMotions(const TrackGroups& groups, const Estimate& pooled,
                                         const DepartureFit& fit) {
  constexpr double kMinRestoringZScore = 2.5;
  constexpr double kMaxSlopePValue = 0.01;
  std::vector<TrackMotion> motions(fit.drift.size(), TrackMotion::kGeneral);
  for (Index i = 0; i < std::ssize(motions); ++i) {
    std::vector<double> p_values =
        GroupComparison(fit.drift[i].fit, groups.track_groups()).ComputePValues();
    if (!p_values.empty()) p_values.erase(p_values.begin());  // That of the constant.
    if (fit.restoring_z_scores[i] > kMinRestoringZScore) {
      motions[i] = TrackMotion::kSeparateTraps;
    } else if (pooled.equations[i].inputs.empty() && CombineBySimes(p_values) > kMaxSlopePValue) {
      motions[i] = TrackMotion::kFreeDiffusion;
    }
  }
  return motions;
}

bool HasRefitConverged(const DepartureFit& before, const DepartureFit& after) {
  const Matrix changes = after.tracks.log_diffusions - before.tracks.log_diffusions;
  return after.AreMeansNegligible() &&
         (changes.cwiseAbs2().transpose() * after.step_counts).maxCoeff() <=
             std::pow(kLogDiffusionTolerance, 2) * after.step_counts.sum();
}

// Turns the last fit of the departures into the stored model's parts.
class GroupSummarizer {
 public:
  GroupSummarizer(const System& system, const TrackGroups& groups, const DepartureFit& fit,
                  AutoEstimate shared)
      : system_(system),
        groups_(groups),
        fit_(fit),
        group_count_(std::ssize(groups.labels())),
        result_{std::move(shared)} {}

  GroupEstimate Summarize() && {
    GroupAnalysis& analysis = result_.analysis;
    for (const std::string& label : groups_.labels()) analysis.groups.push_back({label});
    bool has_replicates = false;
    for (Index t = 0; t < groups_.track_count(); ++t) {
      Group& group = analysis.groups[groups_.track_groups()[t]];
      has_replicates |= group.steps > 0 && fit_.step_counts[t] > 0;
      ++group.tracks;
      group.steps += std::llround(fit_.step_counts[t]);
    }
    analysis.departures = analysis.standard_errors = Rows(group_count_, 0);
    for (Index i = 0; i < system_.dimension(); ++i) {
      const DepartureBasis& basis = fit_.tracks.bases[i];
      CoordinateDepartures& departures = result_.departures.emplace_back();
      departures = {static_cast<int>(basis.unit), static_cast<int>(basis.output), basis.terms};
      AddDrift(i, departures);
      AddDiffusion(i, departures);
      const auto [drift_groups, drift_tracks] = ComputeVariation(fit_.drift[i]);
      const auto [diffusion_groups, diffusion_tracks] = ComputeVariation(fit_.log_diffusion[i]);
      analysis.variations.push_back({system_.coordinates[i].name, drift_groups, drift_tracks,
                                     diffusion_groups, diffusion_tracks});
    }
    analysis.test = {CombineBySimes(drift_p_values_), CombineBySimes(diffusion_p_values_),
                     has_replicates};
    return std::move(result_);
  }

 private:
  void AddDrift(Index i, CoordinateDepartures& departures) {
    const FunctionDepartures& function = fit_.drift[i];
    Unit& unit = result_.shared.estimate.units[departures.unit];
    std::vector<std::string> names;
    const Matrix to_user_units =
        ConvertToUserUnits(departures.terms, unit.input_map, GetInputNames(system_, unit), names);
    const Matrix transform = to_user_units * function.to_basis;
    const GroupComparison comparison = AddTerms(i, function, names, transform, drift_p_values_);
    // The offsets of short tracks show in their initial states more than in their displacements.
    if (groups_.track_count() == group_count_ && !function.fit.group_regressors.isZero(0))
      drift_p_values_.push_back(comparison.ComputeTrendPValue(function.fit.group_regressors));
    // The other functions of the fit are orthogonal to the constant.
    AddDifferences(i, kMeanDriftTerm, comparison,
                   SmallVector::Unit(transform.cols(), 0) * function.to_basis(0, 0));

    departures.coefficients = function.fit.group_departures * function.to_basis.transpose();
    departures.error_factors = FactorGroupErrors(function);
    departures.equation_errors = TransformErrors(transform, function.fit.total_covariances);
    const Matrix factor = FactorExcessCovariance(function, function.fit.mean_covariance);
    AppendErrorBlock(departures.terms, factor, unit.uncertainty[departures.output]);
    for (EquationTerm& term : result_.shared.estimate.equations[i].terms) {
      const Index j = std::ranges::find(names, term.term) - names.begin();
      if (j < std::ssize(names))
        term.standard_error =
            std::hypot(term.standard_error, (to_user_units.row(j) * factor).norm());
    }
  }

  void AddDiffusion(Index i, CoordinateDepartures& departures) {
    const FunctionDepartures& function = fit_.log_diffusion[i];
    AddTerms(i, function, {std::string(kLogDiffusionTerm)}, function.to_basis, diffusion_p_values_);
    departures.log_diffusions = function.fit.group_departures * function.to_basis(0, 0);
    departures.log_diffusion_error_factors = FactorGroupErrors(function);
    // The shared fit does not count the residual variance that the departures absorb.
    const double correction = std::exp(function.fit.mean[0] * function.to_basis(0, 0));
    Unit& unit = result_.shared.estimate.units[departures.unit];
    ScaleDiffusion(correction, departures.output, unit);
    const Matrix factor = FactorExcessCovariance(function, function.fit.mean_covariance);
    Equation& equation = result_.shared.estimate.equations[i];
    departures.conditional_diffusion_error =
        equation.mean_diffusion_se.value_or(0) / equation.mean_diffusion;
    ScaleDiffusion(correction, equation);
    for (EquationTerm& term : equation.diffusion_terms)
      term.standard_error = std::hypot(term.standard_error, term.coefficient * factor(0, 0));
    equation.mean_diffusion_se =
        equation.mean_diffusion * std::hypot(departures.conditional_diffusion_error, factor(0, 0));
    if (unit.diffusion_uncertainty.empty()) return;
    AppendErrorBlock({MakeMonomialTerm(kConstant)}, factor,
                     unit.diffusion_uncertainty[departures.output]);
  }

  Rows FactorGroupErrors(const FunctionDepartures& function) const {
    const Index p = function.to_basis.cols();
    Rows factors(group_count_, p * p);
    for (Index g = 0; g < group_count_; ++g)
      factors.row(g) =
          FactorExcessCovariance(function, function.fit.total_covariances.row(g).reshaped(p, p))
              .reshaped();
    return factors;
  }

  // Row j of `transform` gives the coefficient of names[j] from those of the fit.
  GroupComparison AddTerms(Index i, const FunctionDepartures& function,
                           const std::vector<std::string>& names, const Matrix& transform,
                           std::vector<double>& p_values) {
    GroupAnalysis& analysis = result_.analysis;
    const auto append_columns = [](const Rows& columns, Rows& all) {
      all.conservativeResize(Eigen::NoChange, all.cols() + columns.cols());
      all.rightCols(columns.cols()) = columns;
    };
    append_columns(function.fit.group_departures * transform.transpose(), analysis.departures);
    append_columns(TransformErrors(transform, function.fit.departure_covariances),
                   analysis.standard_errors);
    GroupComparison comparison(function.fit, groups_.track_groups());
    for (const double p_value : comparison.ComputePValues()) p_values.push_back(p_value);
    for (Index j = 0; j < transform.rows(); ++j) {
      analysis.terms.push_back({system_.coordinates[i].name, names[j]});
      AddDifferences(i, names[j], comparison, transform.row(j).transpose());
    }
    return comparison;
  }

  void AddDifferences(Index i, std::string_view term, const GroupComparison& comparison,
                      const SmallVector& contrast) {
    if (group_count_ > kMaxComparedGroups) return;
    const std::vector<GroupComparison::Interval> intervals = comparison.ComputeIntervals(contrast);
    auto interval = intervals.begin();
    for (Index first = 0; first < group_count_; ++first) {
      for (Index second = first + 1; second < group_count_; ++second, ++interval) {
        result_.analysis.differences.push_back(
            {groups_.labels()[first], groups_.labels()[second], system_.coordinates[i].name,
             std::string(term), interval->value, interval->value - interval->half_width,
             interval->value + interval->half_width});
      }
    }
  }

  const System& system_;
  const TrackGroups& groups_;
  const DepartureFit& fit_;
  const Index group_count_;
  GroupEstimate result_;
  std::vector<double> drift_p_values_;
  std::vector<double> diffusion_p_values_;
};

}  // namespace

void CheckGroupOptions(const System& system, const FitOptions& options) {
  if (system.group.empty()) return;
  const std::pair<bool, std::string_view> exclusions[] = {
      {options.method == Method::kPaper, "the paper's method"},
      {!system.structure.empty(), "a declared structure"},
      {!options.form.empty(), "given equations"},
      // A difference in a covariate's effect would appear as a difference in the other terms.
      {!system.covariates.empty(), "covariates, a season or a trend"},
      {options.order == 2, "order 2"},
      {options.noise_model == NoiseModel::kColored, "colored noise"},
      {options.exposure > 0, "an exposure"},
      {!options.measurement_sds.empty(), "a known measurement sd"},
      {!ListCoordinatesWithErrors(system).empty(), "error bars"}};
  for (const auto& [is_requested, name] : exclusions) {
    if (is_requested)
      throw InvalidArgument("`group` cannot be combined with {}; `each` fits the groups separately",
                            name);
  }
}

GroupEstimate EstimateWithGroups(const Dataset& dataset, const Progress& progress) {
  CheckDataset(dataset);
  const TrackGroups groups(dataset);
  const std::vector general_motions(dataset.system().dimension(), TrackMotion::kGeneral);
  std::vector<TrackMotion> motions = general_motions;
  const auto fit_departures = [&](const AutoEstimate& shared, const TrackDepartures* previous) {
    SdeIterate iterate{shared.estimate.units, shared.state};
    ScaleDiffusions(shared.state.diffusion_factors.cwiseInverse(), iterate.units);
    return FitDepartures(dataset, groups, iterate, previous, motions, progress);
  };
  AutoEstimate shared = EstimateAuto(dataset, progress);
  DepartureFit fit = fit_departures(shared, nullptr);
  motions = ClassifyMotions(groups, shared.estimate, fit);
  // The pooled drift may have a well for each trap, which no offsets could replace.
  if (std::ranges::count(motions, TrackMotion::kSeparateTraps) > 0)
    shared = EstimateLinear(dataset, progress);
  if (motions != general_motions) fit = fit_departures(shared, nullptr);
  bool has_converged = false;
  // At least once, since the pooled fit may explain differences by spurious terms or jumps.
  for (int refit = 0; refit < kMaxSharedRefits && !has_converged; ++refit) {
    shared = EstimateAuto(DepartureDataset(dataset, groups, fit.tracks), progress);
    const DepartureFit previous = std::exchange(fit, fit_departures(shared, &fit.tracks));
    has_converged = HasRefitConverged(previous, fit);
  }
  if (!has_converged)
    shared.estimate.solver_summary->termination_reason = TerminationReason::kIterationLimit;
  shared.estimate.selection =
      "Fitted first order with white noise; other models are not tried with groups.";
  GroupEstimate result =
      GroupSummarizer(dataset.system(), groups, fit, std::move(shared)).Summarize();
  struct AdjustedRows {
    TrackGroups groups;
    TrackDepartures departures;
    std::optional<DepartureDataset> view;
  };
  const auto rows = std::make_shared<AdjustedRows>(AdjustedRows{groups, std::move(fit.tracks)});
  result.adjusted_rows = {rows, &rows->view.emplace(dataset, rows->groups, rows->departures)};
  return result;
}

}  // namespace driftfield
