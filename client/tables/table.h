// A file as columns and rows, whether it is text or an array.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/tables/cells.h"
#include "client/tables/format.h"
#include "client/tables/input.h"

namespace driftfield::tables {

constexpr std::size_t kMaxColumns = 200'000;
constexpr std::size_t kSampleRows = 1000;

struct Column {
  std::string name;                  // Escaped and unique. By default x1, x2...
  bool has_name = false;             // The name is the file's own.
  std::vector<std::string> aliases;  // From the other header rows.
  std::string unit;
  double period = 0;
  CellKind kind = CellKind::kEmpty;  // Of most cells in the first rows.
  bool is_categorical = false;       // At most half of the first rows' cells are distinct.
  bool is_row_index = false;   // The first column, left unnamed by a header, as pandas and R do.
  bool is_duplicate = false;   // Same name and sample as an earlier column.
  std::string affix;           // The currency sign or unit that its numbers are written with.
  std::vector<double> sample;  // The values in the first rows, missing ones left out.
};

// `count` columns, named x1, x2...
std::vector<Column> MakeUnnamedColumns(std::size_t count, const std::string& file);

// Indexes of the columns to read. -1: none.
struct Selection {
  int time = -1;
  int time_of_day = -1;  // Adds to a date in `time`.
  int track = -1;
  std::vector<int> values;
  int wide_from = -1;  // Replaces `values`: each row, from this column on, is a track.
  int label = -1;      // Needs `track`, which may be the same column.

  std::size_t width() const { return wide_from >= 0 ? 1 : values.size(); }
};

// Consecutive rows. A missing value or time is NaN.
struct Block {
  std::vector<double> values;  // Row-major.
  std::vector<std::int64_t> lines;
  std::vector<double> times;  // Empty without a time column.
  std::vector<int> tracks;    // Indexes `track_names`; -1 if missing. Empty if all are one track.
  std::vector<std::string> track_names;
  double progress = 0;  // The fraction of the file that is read after this block.
  // With TrackOptions::records_row_order: each row's index among the table's rows.
  std::vector<std::int64_t> row_indexes;
  std::vector<std::string> track_labels;  // With Selection::label: one for each of `track_names`.

  std::size_t size() const { return lines.size(); }
  std::size_t width() const { return values.size() / size(); }
  const double* row(std::size_t index) const { return values.data() + index * width(); }

  // Replaces the rows by those at `indexes`, in that order.
  void SelectRows(std::span<const std::size_t> indexes);

  // Keeps the first `row_count` rows.
  void Truncate(std::size_t row_count);
};

using BlockSink = std::function<void(Block&)>;

class Table {
 public:
  virtual ~Table() = default;

  // Detects the time format of `column`, and fills its sample. Throws on ambiguous dates unless
  // `ordering_only`. Returns false if they remain ambiguous.
  virtual bool PrepareTimes(int column, bool ordering_only) = 0;

  // Gives all rows, in order, one block at a time. It may be called again.
  virtual void Read(const Selection& selection, const BlockSink& sink) = 0;

  // "data.csv, line 12".
  std::string FormatLocation(std::int64_t line) const;

  bool has_header() const;
  std::vector<std::string> names() const;

  // Adds to `notices`, once.
  void AddNotice(const std::string& text);

  // Each prefixed with the file's name.
  std::vector<std::string> FormatNotices() const;

  std::string file;
  std::vector<Column> columns;
  std::string row_noun = "line";
  std::string declared_step;  // From a comment such as "# dt: 0.01".
  std::vector<std::string> notices;
  bool is_live = false;                     // It can be read only once.
  std::vector<std::int64_t> restart_lines;  // Where the last Read found the header repeated.
};

// The caller's request, which disambiguates the layout.
struct LayoutHints {
  std::vector<std::string> names;
  bool wide = false;    // Rows may differ in length.
  bool points = false;  // A first row of 0,1,2 is a point.
  // Such as `, time="t"`: the arguments to suggest if only Python can read the file.
  std::string python_arguments;
};

// Detects the file type from the first bytes.
std::unique_ptr<Table> OpenTable(const Input& input, const Format& format,
                                 const LayoutHints& hints);

std::unique_ptr<Table> OpenTextTable(const Input& input, const Format& format,
                                     const LayoutHints& hints);
std::unique_ptr<Table> OpenNpyTable(const Input& input, const Format& format,
                                    const LayoutHints& hints);

// The numbers among `format.missing`.
std::vector<double> ParseMissingNumbers(const Format& format);

}  // namespace driftfield::tables
