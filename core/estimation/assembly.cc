#include "core/estimation/assembly.h"

#include <tbb/parallel_invoke.h>

#include <algorithm>
#include <utility>

#include "core/data/complete_rows.h"
#include "core/data/covariates.h"
#include "core/data/second_order_system.h"
#include "core/diagnostics/event_sampling.h"
#include "core/diagnostics/recording_artifacts.h"
#include "core/diagnostics/verdicts.h"
#include "core/errors.h"
#include "core/estimation/calendar_gaps.h"
#include "core/estimation/checks.h"
#include "core/estimation/conserved_sum.h"
#include "core/estimation/covariate_checks.h"
#include "core/estimation/default_method.h"
#include "core/estimation/groups/group_estimator.h"
#include "core/estimation/paper/paper.h"
#include "core/estimation/parametric/form_estimator.h"
#include "core/estimation/profiles.h"
#include "core/estimation/state_space/smoothed_rows.h"
#include "core/estimation/timed_residuals.h"
#include "core/estimation/validation.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// The rows that an estimator used, where those are not the dataset's own.
struct UsedRows {
  std::shared_ptr<const Dataset> all;
  std::shared_ptr<const Dataset> complete;

  const Dataset& GetAll(const Dataset& dataset) const { return all ? *all : dataset; }
  const Dataset& GetComplete(const Dataset& complete_rows) const {
    return complete ? *complete : GetAll(complete_rows);
  }
};

// The residuals of a nearly deterministic coordinate follow its own orbit, and so are not tested.
void TestTimeDependence(const Dataset& dataset, const Dataset& complete_rows,
                        const AppendState& state, std::vector<Unit> units,
                        const Description& description, std::vector<Verdict>& verdicts) {
  if (!description.system.structure.empty() || description.options.method == Method::kPaper) return;
  std::vector<TimedResiduals> outputs =
      state.state_space_iterate
          ? CollectTimedResiduals(dataset, *state.state_space_iterate)
          : CollectTimedResiduals(complete_rows, SdeIterate{std::move(units), state.auto_state});
  const std::size_t first_equation = description.equations.size() - outputs.size();
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    if (description.equations[first_equation + j].explained_share >
        kThresholds.deterministic_explained_fraction)
      outputs[j] = {};
  }
  const double time_step = state.state_space_iterate ? state.state_space_iterate->median_step
                                                     : state.auto_state.settings.median_time_step;
  AddTimeDependenceVerdict(description.system, outputs, time_step, verdicts);
}

// The verdicts that follow from the rows alone, whatever the estimator.
void AddDataVerdicts(const Dataset& complete_rows, std::vector<Verdict>& verdicts) {
  if (std::optional<Verdict> event_sampling = DetectEventSampling(complete_rows)) {
    std::erase_if(verdicts, [](const Verdict& verdict) {
      return verdict.kind == VerdictKind::kUnevenSampling;
    });
    verdicts.insert(verdicts.begin(), *std::move(event_sampling));
  }
  if (std::optional<Verdict> conserved = DetectConservedSum(complete_rows))
    verdicts.push_back(*std::move(conserved));
}

// Runs the estimator of the model's options, and sets its append state.
UsedRows EstimateFromScratch(const Dataset& dataset, const Dataset& complete_rows, ModelData& model,
                             const Progress& progress) {
  AppendState append_state;
  UsedRows used_rows;
  Description& description = model.description;
  const FitOptions& options = description.options;
  CheckCovariateData(dataset);
  if (options.method == Method::kPaper) {
    CheckDataset(complete_rows);
    PaperEstimate result = EstimatePaper(complete_rows, options.paper, progress);
    SetEstimate(std::move(result.estimate), model);
    append_state.paper_state = std::move(result.state);
  } else if (!dataset.system().group.empty()) {
    if (RemoveDuplicateRows(dataset, append_state.segment_index)) {
      throw FailedPrecondition(
          "{} rows are copies of others, and would count as replicates in the comparison of the "
          "groups; remove the repeated tracks",
          append_state.segment_index.duplicate_row_count);
    }
    GroupEstimate result = EstimateWithGroups(complete_rows, progress);
    SetEstimate(std::move(result.shared.estimate), model);
    append_state.auto_state = std::move(result.shared.state);
    description.groups = std::move(result.analysis);
    model.group_departures = std::move(result.departures);
    used_rows.complete = std::move(result.adjusted_rows);
  } else {
    const int fixed_order = model.units.empty() ? 0 : description.order;
    used_rows.all = RemoveDuplicateRows(dataset, append_state.segment_index);
    if (used_rows.all) used_rows.complete = SelectCompleteRows(*used_rows.all);
    const Dataset& rows = used_rows.GetAll(dataset);
    if (options.form.empty()) {
      SetEstimate(EstimateByDefaultMethod(rows, used_rows.GetComplete(complete_rows), options,
                                          fixed_order, append_state, progress),
                  model);
    } else {
      StateSpaceEstimate result = EstimateGivenForm(rows, options, progress);
      AddCalendarGapVerdict(used_rows.GetComplete(complete_rows), result.iterate,
                            /*direct=*/nullptr, progress, result.estimate.verdicts);
      SetEstimate(std::move(result.estimate), model);
      append_state.state_space_iterate = std::move(result.iterate);
    }
    SetDuplicatesVerdict(append_state.segment_index.duplicate_row_count, description.verdicts);
  }
  if (options.method != Method::kPaper)
    AddDataVerdicts(used_rows.GetComplete(complete_rows), description.verdicts);
  if (dataset.counts().partial_rows > 0) {
    // To the other estimators, partial rows are gaps.
    const Dataset& used = append_state.state_space_iterate ? dataset : complete_rows;
    description.gap_rows = description.rows - CountTrackRows(used);
    description.partial_rows = used.counts().partial_rows;
    description.tracks = used.counts().tracks;
    description.steps = used.counts().steps;
    description.duration = used.counts().duration;
  }
  InitializeAppendState(dataset, complete_rows, options.method, append_state);
  model.append_state = std::make_shared<const AppendState>(std::move(append_state));
  return used_rows;
}

void AddSupportsAndProfiles(const Dataset& support_rows, const Dataset& profile_rows,
                            const std::vector<bool>& signed_angles, const Progress& progress,
                            ModelData& model) {
  std::vector<CovariateRange>& ranges = model.description.covariate_ranges;
  ranges = ComputeCovariateRanges(support_rows, ranges);
  if (const std::optional<StateSpaceIterate>& iterate = model.append_state->state_space_iterate) {
    const auto smooth = [&](const Dataset& rows) {
      return SmoothDataset(model.description.system, rows, *iterate, progress);
    };
    const SmoothedRows smoothed = smooth(support_rows);
    FitSupports(*smoothed.states, model.units, progress);
    // The fit's own ceiling on D is part of the model that it tested.
    auto ceilings = model.units.front().support.max_log_diffusion.tail(iterate->coordinate_count());
    for (Index j = 0; j < ceilings.size(); ++j)
      ceilings[j] = std::min(ceilings[j], iterate->outputs[j].max_log_diffusion);
    ComputeProfiles(&profile_rows == &support_rows ? *smoothed.observed_states
                                                   : *smooth(profile_rows).observed_states,
                    signed_angles, model);
  } else {
    tbb::parallel_invoke(
        [&] { FitSupports(*CompleteRows(support_rows), model.units, progress); },
        [&] { ComputeProfiles(*CompleteRows(profile_rows), signed_angles, model); });
  }
  ComputeResidualProfiles(profile_rows, model);
}

std::shared_ptr<const Model> MakeValidatedModel(ModelData model) {
  // A model that Deserialize would reject must never be returned.
  if (const std::optional<std::string> error = FindValidationError(model)) {
    throw FailedPrecondition(
        "the fit failed numerically ({}); check for columns without noise, and for extreme "
        "values or time steps",
        *error);
  }
  auto result = std::make_shared<const Model>(std::move(model));
  if (const Rows& sample = result->description().sample;
      sample.rows() > 0 && !result->Evaluate(sample).drift.allFinite()) {
    throw FailedPrecondition(
        "the fit failed numerically (its drift overflows on the data); check for extreme values, "
        "or fit the logarithm of a coordinate that spans many decades");
  }
  return result;
}

}  // namespace

void SetEstimate(Estimate estimate, ModelData& model) {
  model.units = std::move(estimate.units);
  model.noise_correlation = std::move(estimate.noise_correlation);
  Description& description = model.description;
  const System observed = description.GetObservedSystem();
  description.order = estimate.order;
  description.system = estimate.order == 2 ? MakeSecondOrderSystem(observed) : observed;
  description.exposure = estimate.measurement.exposure;
  description.selection = std::move(estimate.selection);
  model.measurement = std::move(estimate.measurement);
  model.colored_noise = std::move(estimate.colored_noise);
  description.equations = std::move(estimate.equations);
  description.verdicts = std::move(estimate.verdicts);
  description.paper_settings = estimate.paper_settings;
  description.long_steps = estimate.long_step_count;
  description.wild_steps = estimate.outlier_step_count;
  description.parameters = std::move(estimate.parameters);
  description.log_likelihood = estimate.log_likelihood;
  description.equation_test = estimate.equation_test;
  description.solver_summary = estimate.solver_summary;
  description.has_standard_errors =
      std::none_of(model.units.begin(), model.units.end(),
                   [](const Unit& unit) { return unit.uncertainty.empty(); });
}

Estimate GetEstimate(const ModelData& model) {
  const Description& description = model.description;
  return {.units = model.units,
          .noise_correlation = model.noise_correlation,
          .equations = description.equations,
          .verdicts = description.verdicts,
          .paper_settings = description.paper_settings,
          .long_step_count = description.long_steps,
          .outlier_step_count = description.wild_steps,
          .solver_summary = description.solver_summary,
          .order = description.order,
          .measurement = model.measurement,
          .colored_noise = model.colored_noise,
          .selection = description.selection};
}

std::shared_ptr<const Model> FitFromScratch(ModelData model, const Dataset& dataset,
                                            const Dataset& complete_rows,
                                            const std::vector<bool>& signed_angles,
                                            const Progress& progress) {
  const UsedRows used_rows = EstimateFromScratch(dataset, complete_rows, model, progress);
  // The test works on copies, since the supports and profiles are added to the model meanwhile.
  std::vector<Unit> units = model.units;
  std::vector<Verdict> verdicts = model.description.verdicts;
  tbb::parallel_invoke(
      [&] {
        TestTimeDependence(used_rows.GetAll(dataset), used_rows.GetComplete(complete_rows),
                           *model.append_state, std::move(units), model.description, verdicts);
        AddRecordingArtifactAdvice(complete_rows, verdicts);
      },
      [&] { AddSupportsAndProfiles(dataset, dataset, signed_angles, progress, model); });
  model.description.verdicts = std::move(verdicts);
  return MakeValidatedModel(std::move(model));
}

std::shared_ptr<const Model> FinalizeModel(ModelData model, const Dataset& support_rows,
                                           const Dataset& profile_rows,
                                           const std::vector<bool>& signed_angles,
                                           const Progress& progress) {
  AddSupportsAndProfiles(support_rows, profile_rows, signed_angles, progress, model);
  return MakeValidatedModel(std::move(model));
}

}  // namespace driftfield
