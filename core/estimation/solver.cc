#include "core/estimation/solver.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/diagnostics/linearity_test.h"
#include "core/diagnostics/moment_tests.h"
#include "core/estimation/jumps/jump_update.h"
#include "core/estimation/noise_model_update.h"
#include "core/estimation/power_law_diffusion.h"
#include "core/estimation/prepared_problem.h"
#include "core/estimation/schedule.h"
#include "core/estimation/unit_update.h"
#include "core/residuals/initial_iterate.h"
#include "core/residuals/residual_model.h"
#include "core/residuals/thresholds.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

constexpr int kMaxSearchesPerStage = 4;
constexpr int kMaxJumpRounds = 5;
constexpr Index kLinearPartitionPointsPerBin = 8;
constexpr Index kMinLinearityTestSteps = 500;  // Of an append.
constexpr int kMaxDivergentIterations = 2;     // Consecutive ones.

// The contraction is the ratio of the chi-squares of two consecutive changes of the drift.
constexpr double kMinContraction = 0.001;
constexpr double kMaxContraction = 0.5;
constexpr double kInitialAppendContraction = 0.1;

bool IsHighDimensional(const Unit& unit) {
  return std::ssize(unit.input_map.inputs) > kMaxIsotropicPartitionInputs;
}

// Whether the iterate is of the form that ModelClass::kLinear gives a system of many coordinates.
bool IsJointLinearModel(const SdeIterate& iterate) {
  const Unit& unit = iterate.units.front();
  const UnitState& state = iterate.estimator_state.units.front();
  const Prior prior(unit.input_map);
  return IsHighDimensional(unit) && unit.drift.output_count() > 1 &&
         std::ranges::all_of(state.drift,
                             [&](const RegressionState& output) {
                               return FindNonlinearInputs(prior, output.candidates) == 0;
                             }) &&
         std::ranges::all_of(state.log_diffusion, [](const RegressionState& output) {
           return output.candidates.models.front().size() == 1;
         });
}

FitState MakeFitState(SdeIterate iterate) {
  FitState state{std::move(iterate)};
  for (const Unit& unit : state.iterate.units) state.drift.emplace_back(unit.drift.output_count());
  return state;
}

SdeIterate ResetDrift(SdeIterate iterate) {
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    const Index output_count = iterate.units[u].drift.output_count();
    iterate.units[u].drift = MakeConstantField(Vector::Zero(output_count));
    iterate.estimator_state.units[u].drift.assign(output_count, {});
  }
  iterate.estimator_state.settings.rk4_substep_count = 0;
  return iterate;
}

// 1 / the total weight of each output's drift samples, which falls with its residual variance.
Eigen::ArrayXd ComputeInverseTotalWeights(const EstimatorState& state) {
  std::vector<double> values;
  for (const UnitState& unit : state.units) {
    for (const RegressionState& output : unit.drift)
      values.push_back(1 / ComputeCappedWeights(output.samples).sum());
  }
  return Eigen::Map<Eigen::ArrayXd>(values.data(), std::ssize(values));
}

// The iterations since the solver's start, or since its restart from zero drift.
struct IterationHistory {
  int iteration_count = 0;
  int consecutive_divergent_count = 0;
  double contraction = 1;

  bool has_diverged() const { return consecutive_divergent_count >= kMaxDivergentIterations; }

  bool HasConverged(const IterationSummary& last) const {
    return last.drift_change * contraction < kThresholds.convergence_chi_square &&
           !last.has_diffusion_changed;
  }
};

// Runs one list of stages. It holds the only state that outlives an iteration.
class StageRunner {
 public:
  // `previous` is as in IterationContext.
  StageRunner(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
              const EstimatorState& previous, SdeIterate iterate, ModelClass model_class,
              const Progress& progress)
      : sample_(sample),
        model_class_(model_class),
        previous_(previous),
        progress_(progress),
        state_(MakeFitState(std::move(iterate))),
        plan_{sample.dataset(), outlier_bounds} {
    plan_.partitions.resize(state_.iterate.units.size());
    if (is_append()) history_.contraction = kInitialAppendContraction;
  }

  void RunStages(const std::vector<Stage>& stages) {
    for (const Stage& stage : stages) {
      // A screening search can still recover, since it does not depend on convergence.
      if (history_.has_diverged() && stage.kind != Stage::Kind::kScreening) return;
      stage_ = stage;
      ReportProgress();
      plan_.chunk_indices = SampleChunkIndices(plan_.dataset, stage.chunk_count);
      summary_.termination_reason = RunStage();
    }
    if (stage_.kind != Stage::Kind::kScreening && model_class_ != ModelClass::kSmoothFlow &&
        !is_last_iteration_divergent())
      FitNoiseModel();
  }

  bool is_last_iteration_divergent() const { return history_.consecutive_divergent_count > 0; }

  SolverResult TakeResult() && {
    const bool has_only_snapshots = plan_.dataset.chunk_count() == 0;
    summary_.discretization = has_only_snapshots
                                  ? Discretization::kForwardDifference
                                  : GetDiscretization(state_.iterate.estimator_state.settings);
    return {std::move(state_), std::move(plan_), summary_};
  }

 private:
  struct LoopResult {
    TerminationReason reason;
    bool has_residual_model_changed;
  };

  bool is_append() const { return previous_.step_count > 0; }

  void ReportProgress() const {
    if (progress_) progress_(stage_.description, stage_.progress);
  }

  IterationContext GetContext() const {
    return {sample_, plan_, previous_, [this] { ReportProgress(); }};
  }

  // Alternates between the jumps and the last stage, whose loss depends on them.
  void FitNoiseModel() {
    for (int round = 0; !is_append() && round < kMaxJumpRounds; ++round) {
      if (!UpdateJumps(GetContext(), state_)) break;
      history_.contraction = kMaxContraction;
      summary_.termination_reason = RunStage();
    }
    FinishNoiseModel(GetContext(), state_);
  }

  TerminationReason RunStage() {
    switch (stage_.kind) {
      case Stage::Kind::kPolynomial:
        return RunPolynomialStage();
      case Stage::Kind::kSearch:
        return RunSearchStage();
      case Stage::Kind::kRefit:
        UpdatePartitions();
        return IterateUntilConverged(SearchMode::kRefit, Iterate(SearchMode::kRefit)).reason;
      case Stage::Kind::kScreening:
        Iterate(SearchMode::kSearch);
    }
    return TerminationReason::kIterationLimit;
  }

  TerminationReason RunPolynomialStage() {
    UpdatePartitions();
    if (model_class_ == ModelClass::kGeneral)
      state_.iterate =
          InitializeDiffusion(sample_, plan_.outlier_bounds, std::move(state_.iterate));
    // The residuals of a zero drift do not determine the residual model.
    IterationOptions first_options = GetIterationOptions(SearchMode::kPolynomial);
    first_options.updates_measurement_noise = false;
    IterationSummary last = Iterate(first_options);

    // Negative lag-1 residual autocorrelation indicates fast mean reversion or measurement noise.
    // If measurement_variance > 0, the initial drift is biased, so restart from zero drift.
    const bool is_ambiguous = HasAnyOutput(state_.statistics, [](const ResidualMoments& moments) {
      return moments.HasNegativeLag1Autocorrelation(
          kThresholds.measurement_ambiguous_autocorrelation,
          kThresholds.measurement_detection_z_score);
    });
    for (int i = 0; is_ambiguous && i < kDriftStabilizationIterations && !history_.has_diverged();
         ++i) {
      last = Iterate(SearchMode::kPolynomial);
      if (!state_.iterate.estimator_state.settings.has_measurement_noise()) continue;
      state_ = MakeFitState(ResetDrift(std::move(state_.iterate)));
      history_ = {};
      last = Iterate(SearchMode::kPolynomial);
      break;
    }
    // At least one more iteration follows, since the weights were those of the initial diffusion.
    last.drift_change += kThresholds.selection_change_chi_square;
    last.has_diffusion_changed = true;
    return IterateUntilConverged(SearchMode::kPolynomial, last).reason;
  }

  TerminationReason RunSearchStage() {
    for (int search = 0; search < kMaxSearchesPerStage && !history_.has_diverged(); ++search) {
      UpdatePartitions();
      const IterationSummary summary = Iterate(SearchMode::kSearch);
      const Eigen::ArrayXd variances = ComputeInverseTotalWeights(state_.iterate.estimator_state);
      // The contraction measured so far does not apply to new terms.
      if (summary.drift_change > kThresholds.new_term_change_ratio * stage_.expected_change +
                                     kThresholds.selection_change_chi_square)
        history_.contraction = kMaxContraction;
      const LoopResult refit = IterateUntilConverged(SearchMode::kRefit, summary);
      if (!refit.has_residual_model_changed &&
          (ComputeInverseTotalWeights(state_.iterate.estimator_state) >
           kThresholds.search_repeat_variance_ratio * variances)
              .all())
        return refit.reason;
    }
    return TerminationReason::kSearchLimit;
  }

  // The statistics are those of the drift before its last change. If that was large, as when more
  // rows reveal weak couplings, their autocorrelation may be that drift's error.
  bool MayHaveStaleAutocorrelation(const IterationSummary& last) const {
    return !is_append() && last.drift_change > kThresholds.selection_change_chi_square &&
           HasAnyOutput(state_.statistics, [](const ResidualMoments& moments) {
             return TestLongRunVariance(moments).IsSignificant();
           });
  }

  // `last` is the summary of the iteration before the loop.
  LoopResult IterateUntilConverged(SearchMode search_mode, IterationSummary last) {
    bool has_residual_model_changed = false;
    for (int i = 0; i < stage_.max_iteration_count; ++i) {
      if ((history_.HasConverged(last) && !MayHaveStaleAutocorrelation(last)) ||
          history_.has_diverged())
        break;
      const IterationSummary next = Iterate(search_mode);
      has_residual_model_changed |= next.has_residual_model_changed;
      history_.contraction =
          std::clamp((next.drift_change - kThresholds.reweighting_change_chi_square) /
                         (last.drift_change + 1e-9),
                     kMinContraction, kMaxContraction);
      last = next;
    }
    return {history_.HasConverged(last) ? TerminationReason::kConverged
                                        : TerminationReason::kIterationLimit,
            has_residual_model_changed};
  }

  IterationOptions GetIterationOptions(SearchMode search_mode) const {
    IterationOptions options =
        is_append() ? GetAppendIterationOptions(
                          search_mode, previous_,
                          state_.iterate.estimator_state.step_count - previous_.step_count)
                    : GetFitIterationOptions(search_mode, history_.iteration_count);
    options.model_class = model_class_;
    if (model_class_ == ModelClass::kLinear && search_mode == SearchMode::kPolynomial)
      options.search_mode = SearchMode::kLinear;
    return options;
  }

  IterationSummary Iterate(SearchMode search_mode) {
    return Iterate(GetIterationOptions(search_mode));
  }

  IterationSummary Iterate(const IterationOptions& options) {
    IterationResult result = RunIteration(GetContext(), options, std::move(state_));
    state_ = std::move(result.state);
    ++summary_.iteration_count;
    ++history_.iteration_count;
    history_.consecutive_divergent_count =
        result.summary.is_divergent ? history_.consecutive_divergent_count + 1 : 0;
    return result.summary;
  }

  // Builds the partition of each unit that needs one, unless its axis weights are unchanged.
  void UpdatePartitions() {
    const SdeIterate& iterate = state_.iterate;
    tbb::parallel_for(std::size_t{0}, iterate.units.size(), [&](std::size_t u) {
      const Unit& unit = iterate.units[u];
      const int depth = GetUnitPartitionDepth(unit, model_class_);
      if (CountUnitRows(plan_.dataset, iterate.units, u) <=
              std::min(kMaxUnbinnedSteps, std::ldexp(1, depth)) ||
          (!stage_.bins_all_units && IsHighDimensional(unit)))
        return;
      std::optional<KdPartition>& partition = plan_.partitions[u];
      const Vector axis_weights = ComputeUnitAxisWeights(unit, iterate.estimator_state.units[u]);
      if (partition && partition->axis_weights() == axis_weights) return;
      Matrix points = sample_.SampleFeatures(iterate, u);
      if (model_class_ == ModelClass::kLinear) {
        const Index stride = 1 + (points.rows() >> depth) / kLinearPartitionPointsPerBin;
        points = points(Eigen::seq(0, Eigen::last, stride), Eigen::all).eval();
      }
      partition.emplace(points, depth, axis_weights);
    });
  }

  const DatasetSample& sample_;
  ModelClass model_class_;
  const EstimatorState& previous_;
  const Progress& progress_;
  Stage stage_{};
  FitState state_;
  PassPlan plan_;
  IterationHistory history_;
  SolverSummary summary_;
};

SolverResult SolveWithFallback(const DatasetSample& sample, std::vector<Unit> units,
                               std::vector<Stage> (*plan_stages)(const ProblemSize&),
                               ModelClass model_class, const Progress& progress) {
  PreparedProblem problem =
      PrepareProblem(sample, MakeInitialIterate(sample, std::move(units)), model_class, progress);
  EstimatorState& initial_state = problem.iterate.estimator_state;
  initial_state.searched_step_count = initial_state.step_count;
  const std::vector<Stage> stages =
      plan_stages({sample.dataset().chunk_count(), initial_state.step_count,
                   std::ranges::any_of(problem.iterate.units, IsHighDimensional)});
  int discarded_iteration_count = 0;
  {
    StageRunner runner(sample, problem.outlier_bounds, problem.previous, problem.iterate,
                       model_class, progress);
    runner.RunStages(stages);
    if (!runner.is_last_iteration_divergent()) return std::move(runner).TakeResult();
    discarded_iteration_count = std::move(runner).TakeResult().summary.iteration_count;
  }
  initial_state.settings.uses_trapezoid = true;
  StageRunner runner(sample, problem.outlier_bounds, problem.previous, problem.iterate, model_class,
                     progress);
  runner.RunStages(stages);
  SolverResult result = std::move(runner).TakeResult();
  result.summary.iteration_count += discarded_iteration_count;
  return result;
}

}  // namespace

SolverResult SolveFromScratch(const DatasetSample& sample, std::vector<Unit> units,
                              ModelClass model_class, const Progress& progress) {
  return SolveWithFallback(sample, std::move(units),
                           model_class == ModelClass::kLinear ? PlanLinearStages : PlanFitStages,
                           model_class, progress);
}

SolverResult SolveForScreening(const DatasetSample& sample, std::vector<Unit> units,
                               const Progress& progress) {
  return SolveWithFallback(sample, std::move(units), PlanScreeningStages, ModelClass::kGeneral,
                           progress);
}

SolverResult SolveIncrementally(const DatasetSample& sample, SdeIterate iterate,
                                const Progress& progress) {
  PreparedProblem problem =
      PrepareProblem(sample, std::move(iterate), ModelClass::kGeneral, progress);
  EstimatorState& state = problem.iterate.estimator_state;
  Stage stage = PlanAppendStage(sample.dataset().chunk_count(), state, problem.range_growth);
  ModelClass model_class = ModelClass::kGeneral;
  if (IsJointLinearModel(problem.iterate) && (sample.states().rows() < kMinLinearityTestSteps ||
                                              IsConsistentWithLinearModel(sample, progress))) {
    stage.kind = Stage::Kind::kRefit;
    model_class = ModelClass::kLinear;
  }
  if (stage.kind == Stage::Kind::kSearch) state.searched_step_count = state.step_count;
  StageRunner runner(sample, problem.outlier_bounds, problem.previous, std::move(problem.iterate),
                     model_class, progress);
  runner.RunStages({stage});
  return std::move(runner).TakeResult();
}

}  // namespace driftfield
