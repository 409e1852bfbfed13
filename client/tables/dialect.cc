#include "client/tables/dialect.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "client/tables/records.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

// The first lines that are not comments, each truncated to kMaxLength and ending in a line feed.
std::vector<std::string> GetFirstLines(std::string_view text) {
  constexpr std::size_t kMaxLines = 200;
  constexpr std::size_t kMaxLength = 1000;
  std::vector<std::string> lines;
  while (!text.empty() && lines.size() < kMaxLines) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(line.size() + 1);
    if (Trim(line).empty() || IsComment(Trim(line))) continue;
    lines.push_back(std::string(line.substr(0, kMaxLength)) + '\n');
  }
  return lines;
}

int CountDigits(std::string_view text) {
  return std::count_if(text.begin(), text.end(), absl::ascii_isdigit);
}

bool IsValueOrMissing(std::string_view cell, DateParser& dates) {
  return ClassifyCell(cell, dates) != CellKind::kText || SplitAffix(cell);
}

// Higher if `delimiter` turns more of the digits into values, gives rows of one width, and gives
// a header of that width. Zero if most rows lack it.
double ScoreDelimiter(const std::vector<std::string>& lines, char delimiter) {
  const std::size_t first_row = lines.size() / 2;  // The first half may be the preamble.
  DateParser dates;
  std::map<std::size_t, int> widths;
  std::vector<std::size_t> header_widths;
  double rows = 0, split_rows = 0, digits = 0, parsed_digits = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    Cursor cursor(lines[i], {.delimiter = delimiter});
    cursor.NextRecord();
    const auto cells = cursor.ReadCells();
    int in_values = 0;
    for (const std::string_view cell : cells) {
      if (IsValueOrMissing(cell, dates)) in_values += CountDigits(cell);
    }
    if (in_values == 0) header_widths.push_back(cells.size());
    if (i < first_row || CountDigits(lines[i]) == 0) continue;
    ++rows;
    split_rows += cells.size() > 1;
    ++widths[cells.size()];
    digits += CountDigits(lines[i]);
    parsed_digits += in_values;
  }
  if (2 * split_rows < rows || parsed_digits == 0) return 0;
  const auto [width, count] = *std::max_element(widths.begin(), widths.end(),
                                                [](auto a, auto b) { return a.second < b.second; });
  const bool has_header = std::count(header_widths.begin(), header_widths.end(), width) > 0;
  return parsed_digits / digits + 0.5 * count / rows + (has_header ? 0.5 : 0);
}

// Whether "1,5" is one number here: the header has one name, or some row is like "-0,5" or "3,05".
bool IsOneColumnWithCommas(const std::vector<std::string>& lines) {
  bool evidence = false;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = Trim(lines[i]);
    const std::size_t comma = line.find(',');
    if (line.find('.') == line.npos && ParseNumber(line, ',')) {
      evidence |= line.starts_with("-0,") ||
                  (comma != line.npos && line[comma + 1] == '0' && line.size() > comma + 2);
    } else if (comma != line.npos) {
      return false;
    } else if (i == 0) {
      evidence = true;
    }
  }
  return evidence;
}

// Whether each line is one value though it holds spaces, as "31 Jan 2024" and "1 234,5" do.
bool IsOneColumnWithSpaces(const std::vector<std::string>& lines) {
  DateParser dates;
  return Trim(lines.front()).find(' ') == std::string_view::npos &&
         std::all_of(lines.begin() + 1, lines.end(),
                     [&](const std::string& line) { return IsValueOrMissing(Trim(line), dates); });
}

}  // namespace

std::size_t SampleRow::trimmed_size() const {
  std::size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

std::vector<int> FindVectorSizes(std::string_view text) {
  const std::vector<std::string> lines = GetFirstLines(text);
  if (lines.empty() || lines[0].find(" ( ") == std::string::npos) return {};
  Cursor cursor(text, {.delimiter = ' '});
  while (cursor.NextRecord() && cursor.at_comment()) continue;
  std::vector<int> sizes;
  bool is_in_vector = false;
  for (const std::string_view cell : cursor.ReadCells()) {
    if (cell == (is_in_vector ? ")" : "(")) {
      is_in_vector = !is_in_vector;
      if (is_in_vector) sizes.push_back(0);
    } else if (ParseNumber(cell)) {
      if (!is_in_vector) sizes.push_back(0);
      ++sizes.back();
    } else if (cell != "," || !is_in_vector) {
      return {};
    }
  }
  return sizes;
}

char FindDelimiter(std::string_view text) {
  constexpr char kOneColumn = ';';
  const std::vector<std::string> lines = GetFirstLines(text);
  char best = kOneColumn;
  double best_score = 0;
  for (const char delimiter : {'\t', ';', '|', ' ', ','}) {  // A tie goes to the earlier.
    if (const double score = ScoreDelimiter(lines, delimiter); score > best_score + 1e-9) {
      best_score = score;
      best = delimiter;
    }
  }
  if (best == ',' && IsOneColumnWithCommas(lines)) return kOneColumn;
  if (best == ' ' && IsOneColumnWithSpaces(lines)) return kOneColumn;
  return best;
}

char FindDecimalMark(std::span<const SampleRow> rows, const std::string& file) {
  std::int64_t points = 0, commas = 0;
  std::string ambiguity;
  for (const SampleRow& row : rows) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      if (row.kinds[i] != CellKind::kNumber) continue;
      const std::string cell = StripAffix(row.cells[i]);
      const bool has_comma = cell.find(',') != cell.npos;
      if (!has_comma && (cell.find('.') == cell.npos || points > commas + 100)) continue;
      const bool with_point = ParseNumber(cell, '.').has_value();
      const bool with_comma = ParseNumber(cell, ',').has_value();
      points += with_point && !with_comma;
      commas += with_comma && !with_point;
      if (with_point && with_comma && has_comma && ambiguity.empty()) {
        ambiguity = fmt::format(
            "{}, line {}: the comma in {} may mark decimals or thousands. Add {} or {}.", file,
            row.line, QuoteText(cell), FormatOption("decimal", "comma"),
            FormatOption("decimal", "point"));
      }
    }
  }
  if (points == commas && !ambiguity.empty()) ThrowInvalidArgument(ambiguity);
  return commas > points ? ',' : '.';
}

}  // namespace driftfield::tables
