// Appends data to a model: by a refit while it retains all its rows, and otherwise by an
// incremental update of the estimator's state.
#include <utility>

#include "core/data/complete_rows.h"
#include "core/data/covariates.h"
#include "core/data/dataset_builder.h"
#include "core/diagnostics/verdicts.h"
#include "core/errors.h"
#include "core/estimation/assembly.h"
#include "core/estimation/auto_estimator.h"
#include "core/estimation/paper/paper.h"
#include "core/estimation/state_space/state_space_estimator.h"
#include "driftfield/fit.h"

namespace driftfield {
namespace {

constexpr std::int64_t kMaxAlwaysRefitRows = 20'000;
constexpr std::int64_t kRefitGrowthDivisor =
    10;  // A larger model is refitted after growing by 1/10.

// The values that a checkpoint's recent rows may hold. A filter takes longer to read them.
constexpr std::int64_t kMaxRecentValues = 1 << 17;
constexpr std::int64_t kMaxRecentFilteredValues = 1 << 15;

void CheckSameSystem(const System& model, const System& data) {
  if (data.dimension() != model.dimension()) {
    throw FailedPrecondition("cannot append: the data have {} coordinates, but the model has {}",
                             data.dimension(), model.dimension());
  }
  for (Index i = 0; i < model.dimension(); ++i) {
    const Coordinate& in_model = model.coordinates[i];
    const Coordinate& in_data = data.coordinates[i];
    if (in_data.name != in_model.name) {
      throw FailedPrecondition(
          "cannot append: coordinate {} is '{}' in the data, but '{}' in the model", i + 1,
          in_data.name, in_model.name);
    }
    if (in_data.period != in_model.period) {
      throw FailedPrecondition(
          "cannot append: '{}' has the period {} in the data, but {} in the model", in_model.name,
          in_data.period, in_model.period);
    }
    if (in_data.error_column.empty() != in_model.error_column.empty()) {
      throw FailedPrecondition("cannot append: '{}' has error bars only in the {}", in_model.name,
                               in_model.error_column.empty() ? "data" : "model");
    }
  }
  if (data.covariates != model.covariates) {
    throw FailedPrecondition("cannot append: the data have {}, but the model has {}",
                             DescribeCovariates(data), DescribeCovariates(model));
  }
  if (data.group.empty() != model.group.empty()) {
    throw FailedPrecondition("cannot append: only the {} groups",
                             data.group.empty() ? "model has" : "data have");
  }
  if (data.structure != model.structure) {
    throw FailedPrecondition("cannot append: the data's structure differs from the model's");
  }
  if (!data.time_unit.empty() && !model.time_unit.empty() && data.time_unit != model.time_unit) {
    throw FailedPrecondition("cannot append: the data's time unit is '{}', but the model's is '{}'",
                             data.time_unit, model.time_unit);
  }
}

// Adds joined - counted, where `counted` describes the rows of `joined` that were counted before.
void AddCounts(const DatasetCounts& joined, const DatasetCounts& counted,
               Description& description) {
  description.rows += joined.rows - counted.rows;
  description.gap_rows += joined.gap_rows - counted.gap_rows;
  description.tracks += joined.tracks - counted.tracks;
  description.steps += joined.steps - counted.steps;
  description.duration += joined.duration - counted.duration;
}

DatasetCounts ComputeSliceCounts(const DatasetSlice& slice) {
  const std::int64_t steps = (slice.rows.steps.array() > 0).count();
  DatasetCounts counts{slice.rows.owned_row_count, 0, slice.rows.owned_row_count - steps, steps,
                       slice.rows.steps.sum()};
  AddSnapshotCounts(slice.unit_snapshots, counts);
  for (const UnitSnapshots& snapshots : slice.unit_snapshots) counts.rows += snapshots.steps.size();
  return counts;
}

// The counts of a slice in which each partial row is a gap.
DatasetCounts ComputeCompleteRowCounts(const DatasetSlice& slice, const System& system) {
  if (CountPartialRows(slice, system) == 0) return ComputeSliceCounts(slice);
  return SelectCompleteRows(*MakeDataset(system, slice))->counts();
}

void ExtendDefaultMethod(const Dataset& dataset, ModelData& model, AppendState& append_state,
                         const Progress& progress) {
  if (std::optional<StateSpaceIterate>& iterate = append_state.state_space_iterate) {
    StateSpaceEstimate result =
        ExtendStateSpace({GetEstimate(model), *std::move(iterate)}, dataset, progress);
    SetEstimate(std::move(result.estimate), model);
    iterate = std::move(result.iterate);
  } else {
    AutoEstimate result =
        ExtendAuto({GetEstimate(model), std::move(append_state.auto_state)}, dataset, progress);
    SetEstimate(std::move(result.estimate), model);
    append_state.auto_state = std::move(result.state);
  }
}

void FitIncrementally(const Dataset& new_rows, ModelData& model, AppendState& append_state,
                      const Progress& progress) {
  const FitOptions& options = model.description.options;
  const CompleteRows complete_rows(new_rows);
  const Dataset& later = *complete_rows;
  const DatasetSlice tails = TakeTrackTails(later, options.method, append_state);
  const std::unique_ptr<Dataset> joined =
      tails.named_tracks.empty() ? nullptr : JoinDatasets(tails, later);
  const Dataset& dataset = joined ? *joined : later;
  // The tails have neither partial rows nor error bars, so a filter that reads those starts anew.
  const bool reads_new_rows_alone = append_state.state_space_iterate && &later != &new_rows;
  const Dataset& used = reads_new_rows_alone ? new_rows : dataset;
  AddCounts(used.counts(), reads_new_rows_alone ? DatasetCounts{} : ComputeSliceCounts(tails),
            model.description);
  model.description.partial_rows += used.counts().partial_rows;
  AddTrackTails(dataset, options.method, append_state);
  if (used.counts().steps == 0) return;

  if (options.method == Method::kPaper) {
    PaperEstimate result = ExtendPaper({GetEstimate(model), std::move(append_state.paper_state)},
                                       dataset, options.paper, progress);
    SetEstimate(std::move(result.estimate), model);
    append_state.paper_state = std::move(result.state);
    return;
  }
  const std::unique_ptr<Dataset> deduplicated =
      RemoveDuplicateRows(used, append_state.segment_index);
  const Dataset& distinct = deduplicated ? *deduplicated : used;
  if (distinct.counts().steps > 0) ExtendDefaultMethod(distinct, model, append_state, progress);
  SetDuplicatesVerdict(append_state.segment_index.duplicate_row_count, model.description.verdicts);
}

// Extends the checkpoint, or the model if it has none, by the recent rows and `new_rows`.
void FitFromCheckpoint(const Dataset& new_rows, ModelData& model, AppendState& append_state,
                       const Progress& progress) {
  std::optional<AppendCheckpoint> checkpoint = std::exchange(append_state.checkpoint, {});
  std::unique_ptr<Dataset> joined;
  if (checkpoint) {
    joined = JoinDatasets(checkpoint->recent_rows, new_rows);
    append_state.track_tails = checkpoint->track_tails;
    model.description = checkpoint->description;
    model.noise_correlation = checkpoint->noise_correlation;
    append_state.state_space_iterate = checkpoint->state_space_iterate;
  }
  const Dataset& recent = joined ? *joined : new_rows;
  if (model.description.options.method == Method::kPaper ||
      CountStoredValues(recent) >
          (append_state.state_space_iterate ? kMaxRecentFilteredValues : kMaxRecentValues))
    return FitIncrementally(recent, model, append_state, progress);

  Description description = model.description;
  description.profiles.clear();
  description.sample.resize(0, description.sample.cols());
  description.rows += recent.counts().gap_rows;  // A slice omits them.
  description.gap_rows += recent.counts().gap_rows;
  append_state.checkpoint = {CopyAllRows(recent), append_state.track_tails, std::move(description),
                             model.noise_correlation, append_state.state_space_iterate};
  AppendState extended{.track_tails = append_state.track_tails,
                       .auto_state = append_state.auto_state,
                       .state_space_iterate = std::move(append_state.state_space_iterate),
                       .segment_index = append_state.segment_index};
  FitIncrementally(recent, model, extended, progress);
  append_state.track_tails = std::move(extended.track_tails);
  append_state.state_space_iterate = std::move(extended.state_space_iterate);
}

}  // namespace

std::shared_ptr<const Model> Append(const Model& model, Observations observations,
                                    const Progress& progress) {
  const Description& before = model.description();
  if (!model.data().append_state) throw FailedPrecondition("cannot append to one group's law");
  if (before.groups && !model.data().append_state->has_all_rows) {
    throw FailedPrecondition(
        "cannot append: a model with groups is refitted from all its rows, and this one has more "
        "than the {} values that it can retain; fit the old and new rows together",
        kMaxRetainedGroupedValues);
  }
  const System system = before.GetObservedSystem();
  CheckSameSystem(system, observations.system());
  if (observations.rows() == 0) throw InvalidArgument("cannot append: there are no rows");
  const std::unique_ptr<Dataset> later = ContinueTimeCovariates(
      std::move(observations).Finish(), model.data().append_state->track_tails);
  std::vector<bool> signed_angles;
  for (const auto& values : before.sample.colwise()) {
    signed_angles.push_back((values.array() < 0).any());
  }

  ModelData data = model.data();
  const auto state = std::make_shared<AppendState>(*data.append_state);
  data.append_state = state;
  AppendState& append_state = *state;
  const std::unique_ptr<Dataset> all_rows = JoinDatasets(append_state.retained_rows, *later);
  const CompleteRows complete_rows(*all_rows);
  const std::int64_t rows = before.rows + later->counts().rows;
  const bool has_grown =
      (rows - append_state.refit_rows) * kRefitGrowthDivisor >= append_state.refit_rows;
  const bool has_form = !before.options.form.empty();
  if (has_form && !append_state.has_all_rows) {
    throw FailedPrecondition(
        "cannot append: a model with given equations is refitted on all its rows, and this one had "
        "too many to retain ({}); fit all the data at once",
        before.rows);
  }
  if (append_state.has_all_rows &&
      (has_form || before.groups || has_grown || rows <= kMaxAlwaysRefitRows)) {
    AddCounts(complete_rows->counts(), ComputeCompleteRowCounts(append_state.retained_rows, system),
              data.description);
    return FitFromScratch(std::move(data), *all_rows, *complete_rows, signed_angles, progress);
  }

  FitFromCheckpoint(*later, data, append_state, progress);
  if (append_state.has_all_rows && CanRetainAllRows(*all_rows)) {
    append_state.retained_rows = CopyAllRows(*all_rows);
    return FinalizeModel(std::move(data), *all_rows, *all_rows, signed_angles, progress);
  }
  SubsampleRetainedRows(before.rows - before.gap_rows, *later, append_state);
  const std::unique_ptr<Dataset> subsample = MakeDataset(system, append_state.retained_rows);
  return FinalizeModel(std::move(data), *all_rows, *subsample, signed_angles, progress);
}

}  // namespace driftfield
