#include "client/tables/row_parser.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Shorter rows are unlikely to be tracks.
constexpr std::size_t kMinWideCellCount = 8;

// After so many consecutive lines of another form, a chunk takes only the general path.
constexpr int kMaxFailedPlainAttempts = 16;

// Column roles. A role from 0 up is an index into the row's values.
constexpr int kUnused = -1;
constexpr int kTime = -2;
constexpr int kTrack = -3;
constexpr int kTimeOfDayRole = -4;

using enum LineEvent::Kind;

class RowParser {
 public:
  RowParser(std::string_view text, const Table& table, const Layout& layout, const Format& format,
            const Selection& selection, const DateParser& dates)
      : table_(table),
        layout_(layout),
        format_(format),
        selection_(selection),
        missing_numbers_(ParseMissingNumbers(format)),
        dates_(dates),
        cursor_(text, layout.dialect),
        roles_(table.columns.size(), kUnused),
        row_(selection.values.size()) {
    for (int i = 0; i < std::ssize(selection.values); ++i) roles_[selection.values[i]] = i;
    if (selection.time_of_day >= 0 && roles_[selection.time_of_day] == kUnused) {
      roles_[selection.time_of_day] = kTimeOfDayRole;
    }
    if (selection.time >= 0) roles_[selection.time] = kTime;
    if (selection.track >= 0) roles_[selection.track] = kTrack;
    if (selection.label >= 0) roles_[selection.label] = kTrack;
    const std::size_t rows = text.size() / (text.find('\n') + 1 + roles_.size()) * 3 / 2;
    result_.block.values.reserve(rows * row_.size());
    result_.block.lines.reserve(rows);
    const auto is_number = [](const Column& column) { return column.kind == CellKind::kNumber; };
    if (selection.track < 0 && selection.label < 0 && selection.time_of_day < 0 &&
        selection.wide_from < 0 && missing_numbers_.empty() &&
        std::ranges::all_of(table.columns, is_number))
      plain_attempt_count_ = kMaxFailedPlainAttempts;
  }

  // `last_line` is where an unfinished line may start, or null.
  ParsedChunk Parse(const char* last_line) && {
    while (!has_error_) {
      if (plain_attempt_count_ > 0) ReadPlainRows();
      const std::int64_t line = cursor_.lines();
      if (!cursor_.NextRecord()) break;
      if (roles_.size() == 1 && selection_.wide_from < 0 && cursor_.lines_before() > line) {
        result_.events.push_back(
            {kSkipped, line, "it is empty; write NaN there if a value is missing"});
      }
      if (cursor_.at_comment()) {
        CheckComment();
      } else if (const std::string_view reason = GetSkipReason(); !reason.empty()) {
        AddEvent(kSkipped, reason);
        while (cursor_.has_cell()) cursor_.NextCell();
      } else {
        error_message_.clear();
        value_count_ = 0;
        track_ = label_ = {};
        selection_.wide_from >= 0 ? ReadWideRow() : ReadRow();
        if (cursor_.unclosed()) error_message_ = "a quote opens here and is never closed";
        if (!error_message_.empty()) {
          HandleBadRow(cursor_.record_start() == last_line);
        } else if (value_count_ > 0 || !IsEmptyRow()) {
          AddRow();
        }
      }
    }
    result_.line_count = cursor_.lines();
    return std::move(result_);
  }

 private:
  // The fast path, for consecutive lines that hold nothing but numbers.
  void ReadPlainRows() {
    Block& block = result_.block;
    const std::size_t cell_count = roles_.size();
    const std::int64_t first_line = cursor_.lines();
    plain_cells_.clear();
    const auto row_count =
        static_cast<std::size_t>(cursor_.ReadPlainLines(cell_count, plain_cells_));
    plain_attempt_count_ = row_count > 0 ? kMaxFailedPlainAttempts : plain_attempt_count_ - 1;
    if (row_count == 0) return;

    const std::size_t first_row = block.size(), width = row_.size();
    block.lines.resize(first_row + row_count);
    std::iota(block.lines.end() - static_cast<std::ptrdiff_t>(row_count), block.lines.end(),
              first_line);
    block.values.resize(block.size() * width, kNan);
    if (selection_.time >= 0) block.times.resize(block.size());
    for (std::size_t column = 0; column < cell_count; ++column) {
      const int role = roles_[column];
      if (role == kUnused) continue;
      double* out =
          role == kTime ? &block.times[first_row] : &block.values[first_row * width + role];
      const std::size_t stride = role == kTime ? 1 : width;
      for (std::size_t i = 0; i < row_count; ++i)
        out[i * stride] = plain_cells_[i * cell_count + column];
    }
  }

  void AddEvent(LineEvent::Kind kind, std::string_view reason) {
    result_.events.push_back({kind, cursor_.lines_before(), std::string(reason)});
    has_error_ = kind == kError;
  }

  // Adds an event if the line repeats one from above the data.
  bool MatchPreamble(std::string_view reason) {
    const auto& lines = layout_.preamble;
    const auto match = std::find(lines.rbegin(), lines.rend(), Trim(cursor_.line()));
    if (match != lines.rend()) AddEvent(match == lines.rbegin() ? kHeader : kPreamble, reason);
    return match != lines.rend();
  }

  // PLUMED repeats its header when a run is restarted.
  void CheckComment() {
    if (!MatchPreamble("") && cursor_.line().starts_with("#! FIELDS")) {
      AddEvent(kError, "the columns change here. Split the file.");
    }
  }

  // Empty unless the first cell says that the row is not data.
  std::string_view GetSkipReason() const {
    const char first = *cursor_.record_start();
    if ((!absl::ascii_isalpha(first) && first != '"') || roles_[0] == kTrack) return "";
    const std::string_view cell = Cursor(cursor_).NextCell();
    if (cell.starts_with("WARNING:")) return "it is a warning";
    const bool is_summary = cell.size() >= 3 && cell.size() <= 11 &&
                            cell.find_first_of("0123456789") == cell.npos &&
                            (IsOneOf(ToLower(cell), "total totals total: sum mean average avg") ||
                             ToLower(cell) == "grand total");
    return is_summary ? "it is a summary row" : "";
  }

  // Bare delimiters stand for a missing sample only if a sample is all that a row holds.
  bool IsEmptyRow() const {
    if (selection_.wide_from >= 0) return true;
    return row_.size() < roles_.size() &&
           cursor_.line().find_first_not_of(",;|\"\t\r ") == std::string_view::npos;
  }

  bool IsMissingCell(std::string_view cell) const {
    return IsMissing(cell) ||
           std::find(format_.missing.begin(), format_.missing.end(), cell) != format_.missing.end();
  }

  double RecordCellError(std::size_t column, std::string_view cell, std::string_view expected) {
    if (error_message_.empty()) {
      const std::string name = column < roles_.size() && selection_.wide_from < 0
                                   ? QuoteText(table_.columns[column].name)
                                   : std::to_string(column + 1);
      error_message_ = fmt::format("{} in column {} is not {}.", QuoteText(cell), name, expected);
      // A cell with digits, which may not be ASCII, is a value in another notation, which must not
      // be discarded.
      if (std::none_of(cell.begin(), cell.end(),
                       [](char c) { return absl::ascii_isdigit(c) || !absl::ascii_isascii(c); })) {
        error_message_ +=
            fmt::format(" If it marks a missing value, add {}.", FormatOption("missing", cell));
      } else if (expected.starts_with("a number") && (cell.ends_with(')') || cell.ends_with('-'))) {
        error_message_ += " If it is negative, write it with a leading minus sign.";
      }
    }
    return kNan;
  }

  // The hot path. The rare cases are not inlined.
  double ReadNumber(std::size_t column) {
    double value = 0;
    if (!cursor_.NextNumber(value)) return ReadFormattedNumber(column);
    if (!missing_numbers_.empty() || std::isinf(value)) return ValidateNumber(column, value);
    ++value_count_;
    return value;
  }

  [[gnu::noinline]] double ReadFormattedNumber(std::size_t column) {
    const std::string_view cell = cursor_.NextCell();
    auto value = ParseNumber(cell, layout_.dialect.decimal);
    const std::string& affix = table_.columns[std::min(column, roles_.size() - 1)].affix;
    if (const auto affixed = value || affix.empty() ? std::nullopt : SplitAffix(cell)) {
      if (affixed->affix == affix) value = ParseNumber(affixed->number, layout_.dialect.decimal);
    }
    if (value) return ValidateNumber(column, *value);
    if (IsMissingCell(cell)) return kNan;
    return RecordCellError(column, cell,
                           affix.empty() ? "a number" : "a number in " + QuoteText(affix));
  }

  [[gnu::noinline]] double ValidateNumber(std::size_t column, double value) {
    ++value_count_;
    for (const double missing : missing_numbers_) {
      if (value == missing || (std::isinf(value) && std::isinf(missing))) return kNan;
    }
    return std::isinf(value) ? RecordCellError(column, value > 0 ? "inf" : "-inf", "finite")
                             : value;
  }

  double ReadTime(std::size_t column) {
    const CellKind kind = table_.columns[column].kind;
    if (kind != CellKind::kDate && kind != CellKind::kTimeOfDay) return ReadNumber(column);
    const std::string_view cell = cursor_.NextCell();
    const auto time = kind == CellKind::kDate ? dates_.Parse(cell) : ParseTimeOfDay(cell);
    value_count_ += time.has_value();
    if (time || IsMissingCell(cell)) return time.value_or(kNan);
    return RecordCellError(
        column, cell,
        kind == CellKind::kDate ? "a date like the others" : "a time like the others");
  }

  // In days.
  double ReadTimeOfDay(std::size_t column) {
    const std::string_view cell = Cursor(cursor_).NextCell();
    return ReadTime(column) / (cell.find(':') == cell.rfind(':') ? 1440 : 86400);
  }

  void ReadRow() {
    std::fill(row_.begin(), row_.end(), kNan);
    time_ = kNan;
    time_of_day_ = 0;
    std::size_t column = 0;
    for (; column < roles_.size() && cursor_.has_cell(); ++column) {
      const int role = roles_[column];
      if (role >= 0) {
        row_[role] = ReadNumber(column);
      } else if (role == kTime) {
        time_ = ReadTime(column);
      } else if (role == kTimeOfDayRole) {
        time_of_day_ = ReadTimeOfDay(column);
      } else if (const std::string_view cell = cursor_.NextCell(); role == kTrack) {
        if (static_cast<int>(column) == selection_.track) track_ = cell;
        if (static_cast<int>(column) == selection_.label) label_ = cell;
      }
    }
    std::size_t cells = column;
    while (cursor_.has_cell()) {
      const std::string_view cell = cursor_.NextCell();
      ++column;
      if (!cell.empty()) cells = column;
    }
    // Some programs drop empty cells from a row's end. Between spaces, any cell may be the one.
    const std::size_t min_cells =
        layout_.dialect.delimiter == ' ' ? roles_.size() : roles_.size() / 2;
    is_short_row_ = cells < roles_.size();
    if ((cells > roles_.size() || cells < min_cells) && (value_count_ > 0 || !IsEmptyRow())) {
      error_message_ =
          fmt::format("it has {}, but the table has {}.{}", FormatCount(cells, "cell"),
                      FormatCount(roles_.size(), "column"),
                      table_.has_header() || std::max(cells, roles_.size()) < kMinWideCellCount
                          ? ""
                          : " If each row is a track, add " + FormatOption("wide") + ".");
    }
  }

  void ReadWideRow() {
    row_.clear();
    for (int column = 0; cursor_.has_cell(); ++column) {
      if (column >= selection_.wide_from) {
        row_.push_back(ReadNumber(column));
      } else {
        cursor_.NextCell();
      }
    }
    while (!row_.empty() && std::isnan(row_.back())) row_.pop_back();
  }

  void HandleBadRow(bool unfinished) {
    if (MatchPreamble("it repeats the header")) return;
    if (cursor_.unclosed()) return AddEvent(kError, error_message_);
    if (unfinished && is_short_row_ && value_count_ > 0)
      return AddEvent(kSkipped, "it is truncated");
    const std::string line = std::string(cursor_.line()) + '\n';
    Cursor cursor(line, layout_.dialect);
    cursor.NextRecord();
    const std::vector<std::string_view> cells = cursor.ReadCells();
    DateParser dates;
    const auto is_text = [&](std::string_view cell) {
      return ClassifyCell(cell, dates) == CellKind::kText;
    };
    const bool starts_with_word =
        !cells.empty() && is_text(cells[0]) && table_.columns[0].kind != CellKind::kText;
    const bool has_other_shape =
        selection_.wide_from < 0 &&
        (cells.size() < roles_.size() / 2 || (starts_with_word && cells.size() != roles_.size()));
    const bool has_text = std::any_of(cells.begin(), cells.end(), is_text);
    AddEvent(value_count_ == 0 || has_other_shape ? kText
             : has_text                           ? kMalformed
                                                  : kError,
             error_message_);
  }

  void AddRow() {
    Block& block = result_.block;
    for (const double value : row_) block.values.push_back(value);
    if (selection_.wide_from >= 0) {
      block.lines.insert(block.lines.end(), row_.size(), cursor_.lines_before());
      return;
    }
    block.lines.push_back(cursor_.lines_before());
    if (selection_.time >= 0) block.times.push_back(time_ + time_of_day_);
    if (selection_.track < 0) return;
    const bool has_label = selection_.label >= 0;
    if (block.track_names.empty() || track_ != block.track_names.back() ||
        (has_label && label_ != block.track_labels.back())) {
      const auto is_missing = [](std::string_view name) {
        return name.empty() || IsOneOf(name, "NaN nan None NA");
      };
      // "None" is a usual name for a control.
      if ((has_label && label_ != "None" && is_missing(label_)) ||
          (selection_.track != selection_.label && is_missing(track_))) {
        block.tracks.push_back(-1);
        return;
      }
      block.track_names.emplace_back(track_);
      if (has_label) block.track_labels.emplace_back(label_);
    }
    block.tracks.push_back(static_cast<int>(block.track_names.size()) - 1);
  }

  const Table& table_;
  const Layout& layout_;
  const Format& format_;
  const Selection& selection_;
  const std::vector<double> missing_numbers_;
  DateParser dates_;
  Cursor cursor_;
  std::vector<int> roles_;
  ParsedChunk result_;
  bool has_error_ = false;
  int plain_attempt_count_ = 0;  // How often ReadPlainRows may still fail.
  std::vector<double> plain_cells_;

  // The current row.
  std::vector<double> row_;
  double time_ = 0;
  double time_of_day_ = 0;
  std::string_view track_;
  std::string_view label_;
  int value_count_ = 0;  // Cells that held a value.
  bool is_short_row_ = false;
  std::string error_message_;
};

}  // namespace

ParsedChunk ParseChunk(std::string_view text, bool is_truncated, const Table& table,
                       const Layout& layout, const Format& format, const Selection& selection,
                       const DateParser& dates) {
  const std::size_t last_line = text.substr(0, text.size() - 1).rfind('\n') + 1;
  return RowParser(text, table, layout, format, selection, dates)
      .Parse(is_truncated ? text.data() + last_line : nullptr);
}

}  // namespace driftfield::tables
