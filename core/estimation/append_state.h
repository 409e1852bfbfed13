// The bounded state that a model retains so that data can be appended.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/data/dataset_slice.h"
#include "core/data/duplicate_rows.h"
#include "core/estimation/paper/state.h"
#include "core/estimation/state_space/state_space_iterate.h"
#include "core/residuals/estimator_state.h"
#include "driftfield/description.h"
#include "driftfield/options.h"

namespace driftfield {

// The model before its latest appends, and their rows. Each append extends that model by all these
// rows again, so that many small appends find what one large append would. While there is a
// checkpoint, AppendState's `auto_state` and `segment_index` are also from before
// it.
struct AppendCheckpoint {
  DatasetSlice recent_rows;
  DatasetSlice track_tails;
  Description description;  // Without profiles or a sample. It counts the recent gap rows.
  Matrix noise_correlation;
  std::optional<StateSpaceIterate> state_space_iterate;
};

struct AppendState {
  // Whether `retained_rows` holds every row, and not a subsample.
  bool has_all_rows = false;
  DatasetSlice retained_rows;
  DatasetSlice track_tails;     // The last rows of the newest named tracks.
  std::int64_t refit_rows = 0;  // The row count at the last fit from scratch.
  EstimatorState auto_state;
  std::vector<paper::UnitState> paper_state;
  std::optional<StateSpaceIterate> state_space_iterate;  // If set, `auto_state` is empty.
  SegmentIndex segment_index;
  std::optional<AppendCheckpoint> checkpoint;
};

// A model with groups has no incremental update, so it retains more.
constexpr std::int64_t kMaxRetainedGroupedValues = 1 << 22;  // 32 MiB.

// Whether the dataset is retained without subsampling.
bool CanRetainAllRows(const Dataset& dataset);

// Sets all members but the estimators' states, after a fit of `dataset` from scratch.
// The retained rows come from `dataset`. The tails, which only the incremental updates read, come
// from its `complete_rows`, as must the arguments of TakeTrackTails and AddTrackTails.
void InitializeAppendState(const Dataset& dataset, const Dataset& complete_rows, Method method,
                           AppendState& append_state);

// Replaces `retained_rows`, which represents `earlier_row_count` rows, by a uniform subsample of
// those rows and the rows of `later`.
void SubsampleRetainedRows(std::int64_t earlier_row_count, const Dataset& later,
                           AppendState& append_state);

// Removes from `track_tails`, and returns, the tails of the tracks that continue in `later`.
DatasetSlice TakeTrackTails(const Dataset& later, Method method, AppendState& append_state);

// Adds the tails of the dataset's named tracks, and evicts the oldest beyond a size limit.
void AddTrackTails(const Dataset& dataset, Method method, AppendState& append_state);

}  // namespace driftfield
