#include "client/tables/row_order.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "client/tables/branches.h"
#include "client/tables/increments.h"
#include "client/tables/text.h"

namespace driftfield::tables {

namespace {

// Whether the label changes in over a quarter of the rows, and increments from row to row are over
// three times those within a label. A label that classifies one track's values gives a smaller
// ratio.
bool AlternatesBetweenTracks(const Block& block) {
  std::map<std::string_view, std::size_t> last_rows;
  MeanAbsoluteIncrement consecutive, within_label;
  std::size_t change_count = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (block.tracks[i] < 0) continue;
    const auto [last, is_new] = last_rows.try_emplace(block.track_names[block.tracks[i]], i);
    if (is_new) continue;
    consecutive.Add(block.row(i - 1), block.row(i), block.width());
    within_label.Add(block.row(last->second), block.row(i), block.width());
    change_count += std::exchange(last->second, i) != i - 1;
  }
  return 4 * change_count > block.size() && consecutive.Exceeds(within_label, 3, 5);
}

}  // namespace

BlockSource RowOrder::Arrange() {
  BlockSource rows = [this](const BlockSink& sink) { source_.Read(sink); };
  const std::string time_name = QuoteText(roles_.time_name);
  const bool has_policy = options_.duplicate_policy != DuplicatePolicy::kReject;
  TimeOrderCounts& counts = file_counts_ = CountTimeOrder(rows);
  if (!table_.restart_lines.empty() && !has_policy && roles_.selection.track < 0 &&
      counts.increases > counts.decreases && counts.decreases + counts.repeats > 0) {
    if (auto continued = DropSupersededRows(rows, table_.restart_lines)) {
      table_.AddNotice(
          "a run continues after a repeated header, so its rows replace the earlier ones from its "
          "first time on");
      rows = std::move(*continued);
      counts = CountTimeOrder(rows);
    }
  }

  bool has_duplicates = counts.repeats > 0;
  was_sorted_ = (counts.decreases > 0 && counts.increases > 0) ||
                (has_duplicates && (has_policy || HasLineages()));
  if (was_sorted_) {
    const SortResult sorted = SortRows(rows, source_.track_names(),
                                       options_.duplicate_policy == DuplicatePolicy::kKeepLast);
    rows = sorted.rows;
    if (counts.decreases > 0)
      table_.AddNotice(fmt::format("the rows were sorted by {}", time_name));
    const TimeOrderCounts sorted_counts = CountTimeOrder(rows);
    has_duplicates = sorted_counts.repeats > 0;
    has_many_duplicates_ = 4 * sorted_counts.repeats > sorted_counts.increases;
    if (has_policy && has_duplicates) return rows;
    if (const auto branches = has_duplicates ? LinkBranches(rows) : std::nullopt) {
      rows = *branches;
      has_duplicates = false;
    } else if (sorted.has_interleaved_tracks && !has_policy) {
      cause_ = DuplicateCause::kInterleavedTracks;
      if (has_duplicates) return rows;  // The first duplicate gets a message with its location.
      ThrowInvalidArgument(fmt::format(
          "{}: column {} goes back, and sorting by it would interleave separate runs of rows. {}",
          table_.file, time_name, FormatAdvice()));
    }
  } else {
    has_many_duplicates_ = 4 * counts.repeats > counts.increases + counts.decreases;
    if (counts.decreases > 0) rows = ReverseRows(rows);
    if (counts.decreases > 0 && !options_.backward) {
      const bool may_be_age = table_.columns[roles_.selection.time].kind == CellKind::kNumber &&
                              roles_.time_fields.empty();
      table_.AddNotice(
          fmt::format("column {} decreases, so the rows were put oldest first{}", time_name,
                      may_be_age ? "; if it is an age, add " + FormatOption("backward") : ""));
    }
  }

  std::optional<TimeGrid> grid;
  if (has_duplicates) {
    DuplicateAnalysis analysis = ClassifyDuplicateTimestamps(rows);
    cause_ = analysis.cause;
    // Sorting has lost the order of the rows at one timestamp.
    if (!was_sorted_) grid = std::move(analysis.grid);
  } else if ((grid = DetectRounding(rows))) {
    max_rounded_step_ = grid->max_step;
  }
  if (!grid || roles_.time_kind != TimeColumnKind::kTimes) return rows;
  table_.AddNotice(
      fmt::format("the times in {} are rounded; they fit an even step of {:.6g}, which is used",
                  time_name, grid->step));
  return ApplyTimeGrid(rows, *grid);
}

void RowOrder::CheckForInterleavedLabels() const {
  constexpr int kMaxCandidateCount = 4;
  const Selection& selection = roles_.selection;
  if (selection.track >= 0 || selection.values.empty() || table_.is_live || options_.keep_order)
    return;
  int candidate_count = 0;
  for (int i = 0; i < std::ssize(table_.columns) && candidate_count < kMaxCandidateCount; ++i) {
    const Column& column = table_.columns[i];
    if (!column.is_categorical || !MayBeLabel(i) || std::ranges::count(selection.values, i) > 0)
      continue;
    ++candidate_count;
    bool is_interleaved = false;
    HasBlock(table_, {.track = i, .values = selection.values}, [&](const Block& block) {
      is_interleaved = AlternatesBetweenTracks(block);
      return true;
    });
    if (!is_interleaved) continue;
    ThrowInvalidArgument(fmt::format(
        "{}: the rows alternate between the labels in column {}, and the values are continuous "
        "only within a label. Add {}. If the rows are really one track, add {}.",
        table_.file, QuoteText(column.name), FormatOption("track", column.name),
        FormatOption("keep_order")));
  }
}

bool RowOrder::HasRoundedTimes(Block& block) const {
  return DetectRounding([&](const BlockSink& sink) { sink(block); }).has_value();
}

double RowOrder::GetMaxStep() const {
  const double max_step = 1.5 * roles_.median_step * options_.time_scale;
  return max_step > 0 ? std::max(max_step, max_rounded_step_) : 0;
}

bool RowOrder::AllowsDuplicates() const {
  return roles_.time_kind == TimeColumnKind::kTimestamps && !was_sorted_ &&
         (cause_ == DuplicateCause::kUnknown || cause_ == DuplicateCause::kRounding);
}

std::string RowOrder::FormatAdvice() const {
  const std::string keep_first = FormatOption("repeats", "first");
  if (cause_ == DuplicateCause::kIntervalEndpoints) {
    return fmt::format(
        "Each value is written at both ends of its interval. Add {} to keep one row for each "
        "interval.",
        keep_first);
  }
  if (cause_ == DuplicateCause::kCopies) {
    return fmt::format("The rows at each time are copies. Add {} to keep one.", keep_first);
  }
  if (const std::string time = SuggestTime(table_);
      time.find(',') != time.npos && time != roles_.time_name) {
    return fmt::format("The time is spread over several columns: give {}.",
                       FormatOption("time", time));
  }
  if (HasLineages()) {
    return fmt::format(
        "The track splits. Its branches are linked by position, so {} must include all positions.",
        FormatOption("columns"));
  }
  const bool has_runs = was_sorted_ && file_counts_.decreases > 0;
  const bool is_interleaved = cause_ == DuplicateCause::kInterleavedTracks;
  if (const int index = is_interleaved || has_many_duplicates_ ? FindSeparatingColumn() : -1;
      index >= 0) {
    const std::string& name = table_.columns[index].name;
    return fmt::format("Column {} separates the rows into tracks. If it is their label, add {}.",
                       QuoteText(name), FormatOption("track", name));
  }
  std::string advice = fmt::format(
      "If the file holds several tracks, name their label column with {}", FormatOption("track"));
  // In shuffled rows about half of the steps are decreases.
  if (table_.is_live || (has_runs && 2 * file_counts_.decreases <= file_counts_.increases &&
                         file_counts_.repeats == 0)) {
    // With a fixed step, keep_order ignores the column, and so would join the tracks.
    const std::string action = roles_.time_kind == TimeColumnKind::kTimes
                                   ? "add"
                                   : fmt::format("count time by that column, with {} and",
                                                 FormatOption("time", roles_.time_name));
    advice += fmt::format(". If they are consecutive, {} {}", action, FormatOption("keep_order"));
  }
  advice += '.';
  if (is_interleaved || (has_runs && has_many_duplicates_)) return advice;
  advice += fmt::format(" To drop one of the rows, add {} or {}.", keep_first,
                        FormatOption("repeats", "last"));
  if (roles_.time_kind == TimeColumnKind::kTimes && !has_runs) {
    advice += fmt::format(" If the rows are evenly spaced, give {}.", FormatOption("dt"));
  }
  return advice;
}

std::optional<TimeGrid> RowOrder::DetectRounding(const BlockSource& rows) const {
  const Column& column = table_.columns[roles_.selection.time];
  if (ClassifyTimeColumn(column, false) == TimeColumnKind::kFrames || !roles_.time_fields.empty())
    return std::nullopt;
  // Small whole steps are a real schedule, such as Monday, Wednesday and Friday.
  const bool is_decimal = column.kind == CellKind::kNumber && roles_.selection.time_of_day < 0;
  const bool is_whole = is_decimal && AreIntegers(column.sample);
  return DetectRoundedSteps(rows, is_whole ? 4 : 1,
                            is_decimal ? std::optional(options_.time_scale) : std::nullopt);
}

bool RowOrder::HasLineages() const {
  return roles_.selection.track >= 0 &&
         roles_.selection.track == FindTrackerColumns(table_).lineage;
}

std::optional<BlockSource> RowOrder::LinkBranches(const BlockSource& sorted_rows) {
  if (!HasLineages() || roles_.value_layout != ValueLayout::kCoordinates) return std::nullopt;
  const std::vector<int>& values = roles_.selection.values;
  std::vector<int> position_indexes;
  for (const int column : FindTrackerColumns(table_).positions) {
    const auto value = std::ranges::find(values, column);
    if (value == values.end()) return std::nullopt;
    position_indexes.push_back(static_cast<int>(value - values.begin()));
  }
  const auto all = std::make_shared<Block>(CollectRows(sorted_rows));
  const auto get_track_index = [&](int track, int branch) {
    return source_.GetTrackIndex(fmt::format("{}/{}", source_.track_names()[track], branch));
  };
  if (position_indexes.empty() || !SeparateBranches(*all, position_indexes, get_track_index))
    return std::nullopt;
  table_.AddNotice(
      "some tracks split or merge; each branch is read as a track, linked by the least "
      "displacement");
  return [all](const BlockSink& sink) {
    Block copy = *all;
    sink(copy);
  };
}

bool RowOrder::MayBeLabel(int index) const {
  const Column& column = table_.columns[index];
  if (index == roles_.selection.time || index == roles_.selection.label ||
      std::ranges::count(roles_.time_fields, index, &TimeField::column) > 0)
    return false;
  return column.kind == CellKind::kText ||
         (column.kind == CellKind::kNumber && column.is_categorical && AreIntegers(column.sample));
}

// The column with the fewest labels, of those under which each label's time is strictly monotonic.
// -1 if there is none.
int RowOrder::FindSeparatingColumn() const {
  constexpr int kMaxCandidateCount = 16;
  int best = -1, candidate_count = 0;
  std::size_t min_label_count = source_.counts().rows / 2 + 1;
  for (int i = 0; i < std::ssize(table_.columns) && candidate_count < kMaxCandidateCount; ++i) {
    if (!MayBeLabel(i) || table_.is_live) continue;
    ++candidate_count;
    Roles roles = roles_;
    roles.selection.track = i;
    RowSource source(table_, roles, options_);
    const TimeOrderCounts counts =
        CountTimeOrder([&](const BlockSink& sink) { source.Read(sink); });
    if (counts.repeats == 0 && std::min(counts.increases, counts.decreases) == 0 &&
        source.counts().missing_track < counts.increases + counts.decreases &&
        source.track_names().size() < min_label_count) {
      min_label_count = source.track_names().size();
      best = i;
    }
  }
  return best;
}

}  // namespace driftfield::tables
