#include "client/tables/header.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/tables/records.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr std::string_view kUnits =
    "- s sec ms us \u00B5s ns ps fs min hr day days yr year years m cm mm um \u00B5m nm km px "
    "pixel "
    "pixels rad deg K degC \u00B0C Hz mV kg % a.u. m/s units unit";

bool IsBracketed(std::string_view text) {
  return (text.starts_with('(') && text.ends_with(')')) ||
         (text.starts_with('[') && text.ends_with(']'));
}

// "mm" from "x (mm)" or "(mm)".
std::string_view ExtractUnit(std::string_view name) {
  const std::size_t open = name.find_last_of("([");
  if (open == name.npos || !IsBracketed(name.substr(open))) return {};
  return Trim(name.substr(open + 1, name.size() - open - 2));
}

// Between spaces, "x (mm)" is two cells but one name.
HeaderRow ToNames(std::span<const std::string_view> cells, bool spaced, std::size_t width) {
  HeaderRow names;
  for (const std::string_view cell : cells) {
    if (spaced && cells.size() > width && !names.empty() && IsBracketed(cell)) {
      names.back() += fmt::format(" {}", cell);
    } else {
      names.push_back(absl::StrReplaceAll(std::string(cell), {{"\"\"", "\""}}));
    }
  }
  while (names.size() > width && names.back().empty()) names.pop_back();
  return names;
}

HeaderRow SplitNames(std::string_view text, char delimiter, std::size_t width = 0) {
  const std::string line = std::string(text) + '\n';
  Cursor cursor(line, {.delimiter = delimiter});
  cursor.NextRecord();
  return ToNames(cursor.ReadCells(), delimiter == ' ' && width > 0, width);
}

// Aligned names may contain single spaces, if two or more spaces separate them.
HeaderRow SplitAtWideGaps(std::string_view text) {
  HeaderRow names = SplitNames(absl::StrReplaceAll(std::string(text), {{"  ", "\t"}}), '\t');
  std::erase(names, "");
  return names;
}

// GROMACS: `@ xaxis label "Time (ps)"`, then `@ s0 legend "Potential"` for the second column.
HeaderRow ParseGraceNames(const Preamble& preamble, std::size_t width) {
  HeaderRow names, y_labels;
  for (const std::string_view comment : preamble.comments) {
    if (!comment.starts_with('@')) continue;
    const HeaderRow words = SplitNames(comment.substr(1), ' ');
    if (words.size() != 3) continue;
    std::size_t column = width;
    if (words[1] == "label" && words[0] == "xaxis") column = 0;
    if (words[1] == "label" && words[0] == "yaxis") y_labels.push_back(words[2]);
    if (words[1] == "legend" && words[0].starts_with('s')) {
      const double series = ParseNumber(words[0].substr(1)).value_or(-1);
      if (series >= 0 && series < width) column = static_cast<std::size_t>(series) + 1;
    }
    if (column >= width || StripUnit(words[2]).empty()) continue;
    names.resize(width);
    names[column] = words[2];
  }
  // An axis label names a column only if each column has a graph of its own.
  for (std::size_t i = 1; i < width && y_labels.size() + 1 == width; ++i) {
    if (StripUnit(y_labels[i - 1]).empty()) continue;
    names.resize(width);
    if (names[i].empty()) names[i] = y_labels[i - 1];
  }
  return names;
}

HeaderRow ParsePlumedNames(const Preamble& preamble) {
  constexpr std::string_view kPrefix = "#! FIELDS ";
  for (const std::string_view comment : preamble.comments) {
    if (comment.starts_with(kPrefix)) return SplitNames(comment.substr(kPrefix.size()), ' ');
  }
  return {};
}

// numpy.savetxt and many others write the header as the last comment, or else as the first.
HeaderRow ParseCommentedNames(const Preamble& preamble, std::size_t width) {
  std::vector<std::string_view> texts;
  for (std::string_view comment : preamble.comments) {
    if (comment.starts_with('@') || comment.starts_with('`')) return {};
    comment.remove_prefix(std::min(comment.find_first_not_of("#%!/ \t"), comment.size()));
    if (comment.find_first_not_of("-=* ") != comment.npos) texts.push_back(comment);
  }
  std::reverse(texts.begin(), texts.end());
  if (texts.size() > 3) texts.erase(texts.begin() + 2, texts.end() - 1);
  for (const std::string_view text : texts) {
    if (text.find_first_of(":=") != text.npos) continue;
    for (HeaderRow names :
         {SplitNames(text, preamble.delimiter, width), SplitNames(text, ',', width),
          SplitNames(text, ' ', width), SplitAtWideGaps(text)}) {
      const bool words = std::none_of(names.begin(), names.end(), [&](const std::string& name) {
        return ParseNumber(name) || name.ends_with(',') ||
               (width == 1 && StripUnit(name).find(' ') != name.npos);
      });
      if (names.size() == width && words) return names;
    }
  }
  return {};
}

// Higher for a row of distinct, plain names, and highest for one with the requested names.
double ScoreHeaderRow(const HeaderRow& row, const std::set<std::string>& requested) {
  std::set<std::string> seen;
  double score = 0;
  for (const std::string& cell : row) {
    const std::string name = ToLower(StripUnit(cell));
    if (name.empty() || !seen.insert(ToLower(cell)).second) continue;
    if (requested.contains(name) || requested.contains(ToLower(cell))) score += 1e6;
    score += IsOneOf(cell, kUnits) ? 0.25 : name.find(' ') != name.npos ? 0.9 : 1;
  }
  return score;
}

// Whether each column but the first, which may be an index, has a name of its own.
bool HasUniqueNames(const HeaderRow& row) {
  const std::set<std::string> names(row.begin() + 1, row.end());
  return names.size() + 1 == row.size() && !names.contains("");
}

// "nose x" from "nose" above "x", as DeepLabCut and pandas write levels of names. An empty cell
// continues the one to its left, as in merged cells. Rows of units or of one name are omitted.
HeaderRow JoinHeaderRows(const std::vector<HeaderRow>& rows) {
  HeaderRow joined(rows[0].size());
  for (HeaderRow row : rows) {
    const auto is_unit = [](const std::string& cell) {
      return cell.empty() || IsBracketed(cell) || IsOneOf(cell, kUnits);
    };
    if (std::all_of(row.begin() + 1, row.end(), is_unit)) continue;
    for (std::size_t i = 1; i < row.size(); ++i) {
      if (row[i].empty()) row[i] = row[i - 1];
    }
    if (std::count(row.begin() + 1, row.end(), row.back()) + 1 == std::ssize(row)) continue;
    for (std::size_t i = 0; i < row.size(); ++i) joined[i] = Trim(joined[i] + ' ' + row[i]);
  }
  return joined;
}

}  // namespace

std::string_view StripUnit(std::string_view name) {
  return ExtractUnit(name).empty() ? name : Trim(name.substr(0, name.find_last_of("([")));
}

std::vector<HeaderRow> FindHeaderRows(const Preamble& preamble, std::size_t width, bool row_names) {
  if (HeaderRow names = ParsePlumedNames(preamble); names.size() == width) return {names};
  if (HeaderRow names = ParseGraceNames(preamble, width); !names.empty()) return {names};
  const bool spaced = preamble.delimiter == ' ';
  std::vector<HeaderRow> rows;
  for (const SampleRow& row : preamble.rows) {
    HeaderRow names = ToNames(row.cells, spaced, width);
    if (spaced && names.size() > width) names = SplitAtWideGaps(row.text);
    if (row_names && names.size() + 1 == width && &row == &preamble.rows.back()) {
      names.insert(names.begin(), "");
    }
    const bool title = width > 1 && row.trimmed_size() == 1 && !row_names && rows.empty();
    if (names.size() == width && row.trimmed_size() > 0 && !title) rows.push_back(std::move(names));
  }
  if (rows.empty()) {
    if (HeaderRow names = ParseCommentedNames(preamble, width); !names.empty()) return {names};
  }
  return rows;
}

std::optional<std::string_view> FindHeaderComment(const Preamble& preamble,
                                                  const std::vector<HeaderRow>& rows) {
  if (rows.size() != 1 || !preamble.rows.empty()) return std::nullopt;
  const auto comment = std::find_if(
      preamble.comments.rbegin(), preamble.comments.rend(), [&](std::string_view text) {
        return !text.starts_with("#! SET") &&
               std::ranges::all_of(
                   rows[0], [&](const std::string& name) { return text.find(name) != text.npos; });
      });
  return comment == preamble.comments.rend() ? std::nullopt : std::optional(*comment);
}

HeaderRow ExpandVectorNames(const HeaderRow& names, const std::vector<int>& sizes) {
  HeaderRow expanded;
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (int component = 1; component <= sizes[i]; ++component) {
      expanded.push_back(sizes[i] == 1 ? names[i] : fmt::format("{}_{}", names[i], component));
    }
  }
  return expanded;
}

void NameColumns(std::vector<HeaderRow> rows, const std::vector<std::string>& requested,
                 std::vector<Column>& columns) {
  std::set<std::string> requested_names;
  for (const std::string& name : requested) requested_names.insert(ToLower(name));
  const HeaderRow* best = nullptr;
  double best_score = 0.1;
  for (const HeaderRow& row : rows) {
    if (const double score = ScoreHeaderRow(row, requested_names); score >= best_score) {
      best_score = score;
      best = &row;
    }
  }
  if (rows.size() > 1 && std::ranges::none_of(rows, HasUniqueNames)) {
    if (HeaderRow joined = JoinHeaderRows(rows); HasUniqueNames(joined)) {
      best = &rows.emplace_back(std::move(joined));
    }
  }
  std::map<std::string, std::vector<std::size_t>> indexes_by_name;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    Column& column = columns[i];
    for (const HeaderRow& row : rows) {
      const std::string text = EscapeText(row[i]);
      if (text.empty()) continue;
      const bool bare_unit = &row != best && text != "-" && IsOneOf(text, kUnits);
      if (column.unit.empty()) column.unit = bare_unit ? text : ExtractUnit(text);
      if (&row == best) {
        column.name = text;
        column.has_name = true;
      }
      if (!bare_unit) column.aliases.push_back(text);
    }
    // trackpy writes `frame` twice.
    std::vector<std::size_t>& others = indexes_by_name[column.name];
    column.is_duplicate =
        !others.empty() && !column.sample.empty() && column.sample == columns[others[0]].sample;
    if (column.is_duplicate) column.aliases.clear();
    if (!column.is_duplicate) others.push_back(i);
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].is_duplicate || indexes_by_name[columns[i].name].size() > 1)
      columns[i].name += fmt::format("_{}", i + 1);
  }
}

void ReadDeclarations(const Preamble& preamble, Table& table) {
  std::map<std::string, double> values;
  for (const std::string_view comment : preamble.comments) {
    const HeaderRow words =
        SplitNames(absl::StrReplaceAll(std::string(comment.substr(1)),
                                       {{"! SET ", ""}, {":", " "}, {"=", " "}}),
                   ' ');
    if (words.size() < 2) continue;
    const auto value = ParseQuantity(words[1]);
    if (value && comment.starts_with("#! SET ")) values[words[0]] = *value;
    if (value && ToLower(words[0]) == "dt") table.declared_step = words[1];
  }
  for (Column& column : table.columns) {
    const auto min_value = values.find("min_" + column.name);
    const auto max_value = values.find("max_" + column.name);
    if (min_value != values.end() && max_value != values.end()) {
      column.period = max_value->second - min_value->second;
    }
  }
}

}  // namespace driftfield::tables
