// Reads files as tracks. Every failure is an Error that names the location, the cause and the
// option that resolves it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/input.h"
#include "client/tables/table.h"
#include "client/tables/track_options.h"
#include "driftfield/options.h"
#include "driftfield/types.h"

namespace driftfield::tables {

// Takes consecutive rows of one track: n x d states, their covariates and their error bars, NaN
// where missing, and n rising times, or none under a fixed step. Calls come one at a time, but from
// any thread.
using TrackSink =
    std::function<void(std::string_view track, RowsView states, std::span<const double> times)>;

// With TrackOptions::label, the sink's `track` also holds the label. `id` is distinct across
// labels.
struct LabeledTrack {
  std::string id;
  std::string_view label;
};

LabeledTrack SplitLabel(std::string_view track);

// Stands for a row with no time or no track, or one that another at its time replaces.
constexpr std::int64_t kExcludedRow = -1;

struct ReadSummary {
  std::int64_t rows = 0;  // All that were read, including the next four counts of excluded rows.
  std::int64_t missing_value = 0;
  std::int64_t missing_time = 0;
  std::int64_t missing_track = 0;
  std::int64_t repeated_time = 0;
  std::int64_t tracks = 0;
  std::vector<std::string> notices;  // Each choice that the user did not make.
  std::int64_t partial_rows = 0;     // Those of `missing_value` that hold some other value.

  // The rows that the sink received, including one for each lost frame.
  std::int64_t emitted_rows = 0;
  // With TrackOptions::records_row_order: each row's index among those, or kExcludedRow.
  std::vector<std::int64_t> row_order;

  std::int64_t excluded_row_count() const {
    return missing_value + missing_time + missing_track + repeated_time;
  }
};

// Large files are streamed on the assumption that they are sorted and not rounded. Otherwise Read
// throws this: discard its output, and call it again. That happens at most once.
struct RestartRequired {};

class TrackReader {
 public:
  // Reads the first rows of the first file. Tracks from different files are different tracks.
  TrackReader(std::vector<Input> inputs, TrackOptions options);

  // The same for tables that are already open, such as data frames. Read then never throws
  // RestartRequired. A `live` table is read only once, so its rows must be in order.
  TrackReader(std::vector<std::shared_ptr<Table>> tables, TrackOptions options, bool live = false);
  ~TrackReader();

  const std::vector<Coordinate>& coordinates() const { return coordinates_; }
  const std::vector<Covariate>& covariates() const { return covariates_; }
  bool has_header() const { return has_header_; }

  // Replaces a 1-based index by the name of the first file's column. Returns a name unchanged.
  std::string ResolveColumnIndex(const std::string& name_or_index) const;

  // Empty if the file does not say.
  const std::string& time_unit() const { return time_unit_; }

  // Those known before any row is read.
  const std::vector<std::string>& initial_notices() const { return initial_notices_; }

  // Memory grows with the number of tracks, and with the rows only if they must be sorted.
  ReadSummary Read(const TrackSink& sink, const Progress& progress = {});

 private:
  class File;

  std::unique_ptr<File> OpenFile(std::size_t index) const;
  void OpenFirstFile();

  std::vector<Input> inputs_;  // One of these two is empty.
  std::vector<std::shared_ptr<Table>> tables_;
  TrackOptions options_;
  std::unique_ptr<File> first_;
  std::vector<Coordinate> coordinates_;
  std::vector<Covariate> covariates_;
  bool has_header_ = false;
  std::string time_unit_;
  std::vector<std::string> initial_notices_;
  bool check_order_first_ = false;
};

}  // namespace driftfield::tables
