#include "client/tables/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "client/tables/dialect.h"
#include "client/tables/header.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

// With one track a row, only the first columns can be labels.
constexpr std::size_t kWideColumns = 8;

bool IsValue(CellKind kind) { return kind != CellKind::kEmpty && kind != CellKind::kText; }

// Such as "about 1.5".
bool EndsInDecimal(std::string_view cell) {
  const std::size_t space = cell.rfind(' ');
  return space != cell.npos && cell.find('.', space) != cell.npos &&
         ParseNumber(cell.substr(space + 1));
}

// The first rows of a file, split into cells.
class Sample {
 public:
  Sample(std::string_view text, std::int64_t first_line, Dialect dialect, const Format& format,
         bool wide) {
    DateParser dates;
    for (Cursor cursor(text, dialect); rows.size() < kSampleRows && cursor.NextRecord();) {
      if (cursor.at_comment()) {
        comments.push_back(Trim(cursor.line()));
        continue;
      }
      SampleRow row{first_line + cursor.lines_before(), cursor.line()};
      while (cursor.has_cell() && row.cells.size() < (wide ? kWideColumns : kMaxColumns + 1)) {
        const std::string_view cell = row.cells.emplace_back(cursor.NextCell());
        const bool missing = std::count(format.missing.begin(), format.missing.end(), cell) > 0;
        row.kinds.push_back(missing ? CellKind::kEmpty : ClassifyCell(cell, dates));
      }
      rows.push_back(std::move(row));
    }
    MarkAffixedNumbers();
    FindShape(wide);
  }

  // The first row of data, or the number of rows if there is none.
  std::size_t FindData() const {
    std::size_t first = 0;
    while (first < rows.size() && !StartsData(first)) ++first;
    if (first == rows.size()) return first;
    // Rows with a malformed or missing cell may lie between the header and the first valid row.
    while (first > 0 && rows[first - 1].cells.size() == width) {
      const SampleRow& row = rows[first - 1];
      const auto [values, texts] = CountValuesAndTexts(row);
      const bool gap = texts == 0 && row.text.find_first_of("Nn0123456789") != row.text.npos;
      const bool has_header = first > 1 && rows[first - 2].trimmed_size() + 1 >= width;
      const bool is_malformed = (values > 0 || (has_header && width == 1)) &&
                                std::any_of(row.cells.begin(), row.cells.end(), EndsInDecimal);
      if (!gap && !is_malformed && !(values > 0 && (has_header || texts == 0))) break;
      --first;
    }
    return first;
  }

  std::vector<SampleRow> rows;
  std::vector<std::string_view> comments;
  std::size_t width = 0;
  std::vector<std::string> affixes;  // By column, up to the last that has one.

 private:
  // If most of a column's later cells share an affix, its affixed cells are numbers. Labels such
  // as "10 mM" stay text, since they seldom change from row to row.
  void MarkAffixedNumbers() {
    struct Usage {
      std::size_t count = 0, change_count = 0;
      std::string last_number;
    };
    std::map<std::pair<std::size_t, std::string>, Usage> usages;
    std::vector<std::size_t> cell_counts;
    for (const SampleRow& row : std::span(rows).subspan(rows.size() / 2)) {
      cell_counts.resize(std::max(cell_counts.size(), row.cells.size()));
      for (std::size_t i = 0; i < row.cells.size(); ++i) {
        cell_counts[i] += row.kinds[i] != CellKind::kEmpty;
        const bool may_be_number =
            row.kinds[i] == CellKind::kText || row.kinds[i] == CellKind::kNumber;
        const auto affixed = may_be_number ? SplitAffix(row.cells[i]) : std::nullopt;
        if (!affixed) continue;
        Usage& usage = usages[{i, affixed->affix}];
        ++usage.count;
        usage.change_count += std::exchange(usage.last_number, affixed->number) != affixed->number;
      }
    }
    for (const auto& [key, usage] : usages) {
      const auto& [column, affix] = key;
      if (2 * usage.count <= cell_counts[column]) continue;
      affixes.resize(column + 1);
      affixes[column] = affix;
      if (4 * usage.change_count <= usage.count) continue;
      for (SampleRow& row : rows) {
        const auto affixed =
            column < row.cells.size() ? SplitAffix(row.cells[column]) : std::nullopt;
        if (affixed && affixed->affix == affix) row.kinds[column] = CellKind::kNumber;
      }
    }
  }

  // Uses the second half of the rows, which is below any preamble.
  void FindShape(bool wide) {
    std::vector<const SampleRow*> body;
    for (const SampleRow& row : rows) {
      if (std::any_of(row.kinds.begin(), row.kinds.end(), IsValue)) body.push_back(&row);
    }
    body.erase(body.begin(), body.begin() + body.size() / 2);
    std::map<std::size_t, int> widths;
    std::vector<int> balance;
    for (const SampleRow* row : body) {
      ++widths[row->cells.size()];
      balance.resize(std::max(balance.size(), row->cells.size()));
      for (std::size_t i = 0; i < row->kinds.size(); ++i) {
        balance[i] += IsValue(row->kinds[i]) ? 1 : row->kinds[i] == CellKind::kText ? -1 : 0;
      }
    }
    int max_count = 0;
    for (const auto& [size, count] : widths) {
      if (wide || count >= max_count) width = size;
      max_count = std::max(max_count, count);
    }
    min_cell_count_ = wide ? 0 : width / 2;
    for (const int margin : balance) is_value_column_.push_back(margin > 0);
  }

  // Counts only the cells in value columns.
  std::pair<int, int> CountValuesAndTexts(const SampleRow& row) const {
    int values = 0, texts = 0;
    for (std::size_t i = 0; i < std::min(is_value_column_.size(), row.kinds.size()); ++i) {
      values += is_value_column_[i] && IsValue(row.kinds[i]);
      texts += is_value_column_[i] && row.kinds[i] == CellKind::kText;
    }
    return {values, texts};
  }

  // True for a row without text in a value column, unless it is an isolated number in the preamble.
  bool StartsData(std::size_t i) const {
    const auto [values, texts] = CountValuesAndTexts(rows[i]);
    if (values == 0 || texts > 0 || rows[i].cells.size() < min_cell_count_) return false;
    if (i + 1 == rows.size()) return true;
    const auto [next_values, next_texts] = CountValuesAndTexts(rows[i + 1]);
    const bool is_complete =
        rows[i].cells.size() >= width &&
        values == std::count(is_value_column_.begin(), is_value_column_.begin() + width, true);
    return is_complete || next_values > 0 || next_texts == 0;
  }

  std::vector<bool> is_value_column_;
  std::size_t min_cell_count_ = 0;  // Of a row of data.
};

// pandas writes 0,1,2 above columns that have no names, and ,0,1 if it adds its index.
bool IsNumberedHeader(std::span<const SampleRow> rows, const LayoutHints& hints) {
  const auto& cells = rows[0].cells;
  const std::size_t first = cells[0].empty() ? 1 : 0;
  if (hints.wide && cells.size() >= 4 && rows.size() > 1) {  // There, any even steps are times.
    const auto at = [&](std::size_t i) { return ParseNumber(cells[i]).value_or(NAN); };
    const double step = at(first + 1) - at(first);
    bool even = true;
    for (std::size_t i = first + 1; i < cells.size(); ++i) {
      even &= std::abs(at(i) - at(i - 1) - step) < 1e-3 * step;
    }
    return even;
  }
  for (std::size_t i = first; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - first)) return false;
  }
  if (first == 1) return rows.size() > 1 && rows[1].cells[0] == "0";
  if (hints.points || cells.size() < 2 || rows.size() < 10) return false;
  // A first column that rises from that 0 is a time or a track number.
  double previous = 0;
  for (const SampleRow& row : rows.first(10)) {
    const double value = ParseNumber(row.cells[0]).value_or(previous);
    if (value < previous) return true;
    previous = value;
  }
  return false;
}

// A first column of labels, or one that counts from 0 or 1.
bool HasRowNames(std::span<const SampleRow> data) {
  const auto starts = [&](std::string_view first, std::string_view second) {
    return data.size() > 1 && data[0].cells[0] == first && data[1].cells[0] == second;
  };
  return data[0].kinds[0] == CellKind::kText || data[0].text.starts_with('"') || starts("1", "2") ||
         (starts("0", "1") && data[0].text.find(',') == std::string_view::npos);
}

void DescribeColumns(std::span<const SampleRow> data, char decimal, std::vector<Column>& columns) {
  std::vector<std::array<int, 5>> counts(columns.size());
  for (const SampleRow& row : data) {
    if (row.cells.size() < columns.size() / 2) continue;  // A footer.
    for (std::size_t i = 0; i < std::min(columns.size(), row.cells.size()); ++i) {
      ++counts[i][static_cast<int>(row.kinds[i])];
      if (row.kinds[i] != CellKind::kNumber) continue;
      const auto value = ParseNumber(StripAffix(row.cells[i]), decimal);
      if (value && std::isfinite(*value)) columns[i].sample.push_back(*value);
    }
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    std::vector<std::string_view> cells;
    for (const SampleRow& row : data.first(std::min<std::size_t>(data.size(), 400))) {
      if (i < row.cells.size()) cells.push_back(row.cells[i]);
    }
    std::sort(cells.begin(), cells.end());
    columns[i].is_categorical =
        2 * (std::unique(cells.begin(), cells.end()) - cells.begin()) <= std::ssize(cells);
    counts[i][static_cast<int>(CellKind::kEmpty)] = 0;
    const auto max_count = std::max_element(counts[i].begin(), counts[i].end());
    columns[i].kind = static_cast<CellKind>(max_count - counts[i].begin());
  }
}

// Between spaces, where a time of day follows a date and the header has no name for it.
int FindDateTimeCell(const Sample& sample, std::size_t first) {
  if (first > 0 && sample.rows[first - 1].cells.size() == sample.width) return -1;
  const auto& kinds = sample.rows[first].kinds;
  const auto date = std::adjacent_find(kinds.begin(), kinds.end(), [](CellKind a, CellKind b) {
    return a == CellKind::kDate && b == CellKind::kTimeOfDay;
  });
  return date == kinds.end() ? -1 : static_cast<int>(date - kinds.begin());
}

// A header may name more columns than most rows fill, or fewer if those rows end in a delimiter.
std::size_t CountColumns(const Sample& sample, std::size_t first, char delimiter) {
  std::size_t width = 1;
  if (delimiter == ' ') return std::max(width, sample.width);
  for (const SampleRow& row : std::span(sample.rows).subspan(first)) {
    if (row.cells.size() == sample.width) width = std::max(width, row.trimmed_size());
  }
  for (std::size_t i = 0; i < first; ++i) {
    const SampleRow& row = sample.rows[i];
    if (row.trimmed_size() <= sample.width || (i + 1 == first && sample.width > 1)) {
      width = std::max(width, row.trimmed_size());
    }
  }
  return width;
}

}  // namespace

Layout FindLayout(std::string_view text, const Format& format, const LayoutHints& hints,
                  Table& table) {
  if (const std::size_t zeros = std::count(text.begin(), text.end(), '\0');
      zeros > 1 && zeros > text.size() / 1000) {
    ThrowInvalidArgument(
        fmt::format("{} is neither delimited text nor .npy. If it is text in UTF-16, add {}.",
                    table.file, FormatOption("encoding", "UTF-16LE")));
  }
  if (Trim(text).empty()) ThrowInvalidArgument(fmt::format("{} is empty", table.file));
  const char* const start = text.data();
  std::int64_t line = 1;
  for (; line <= format.skip_lines && !text.empty(); ++line)
    text.remove_prefix(text.find('\n') + 1);

  Layout layout;
  Dialect& dialect = layout.dialect;
  const std::vector<int> vector_sizes = FindVectorSizes(text);
  dialect.has_vectors = !vector_sizes.empty();
  dialect.delimiter = format.delimiter      ? format.delimiter
                      : dialect.has_vectors ? ' '
                                            : FindDelimiter(text);
  Sample sample(text, line, dialect, format, hints.wide);
  std::size_t first = sample.FindData();
  if (first < sample.rows.size() && dialect.delimiter == ' ') {
    dialect.date_time_cell = FindDateTimeCell(sample, first);
  }
  if (dialect.date_time_cell >= 0) {
    const SampleRow& row = sample.rows[first];
    const Sample data({row.text.data(), text.data() + text.size()}, row.line, dialect, format,
                      hints.wide);
    sample.rows.resize(first);
    sample.rows.insert(sample.rows.end(), data.rows.begin(), data.rows.end());
    sample.width = data.width;
    sample.affixes = data.affixes;
  }
  if (first >= sample.rows.size())
    ThrowInvalidArgument(fmt::format("{} has no rows of numbers", table.file));

  const std::span<const SampleRow> rows = sample.rows;
  const bool numbered = first == 0 && IsNumberedHeader(rows, hints);
  if (numbered) {
    table.AddNotice(
        fmt::format("line {} numbers the columns, so it is not read as data", rows[first++].line));
  }
  const auto data = rows.subspan(first);
  layout.data_offset = data[0].text.data() - start;
  layout.data_line = data[0].line;
  dialect.decimal = format.decimal ? format.decimal : FindDecimalMark(data, table.file);

  Preamble preamble{.rows = rows.first(numbered ? 0 : first), .delimiter = dialect.delimiter};
  for (const std::string_view comment : sample.comments) {
    if (comment.data() < data[0].text.data()) preamble.comments.push_back(comment);
  }
  for (const SampleRow& row : rows.first(first)) layout.preamble.emplace_back(Trim(row.text));

  const std::size_t width = CountColumns(sample, first, dialect.delimiter);
  table.columns = MakeUnnamedColumns(width, table.file);
  DescribeColumns(data, dialect.decimal, table.columns);
  auto headers = FindHeaderRows(preamble, dialect.has_vectors ? vector_sizes.size() : width,
                                HasRowNames(data));
  if (const auto comment = FindHeaderComment(preamble, headers))
    layout.preamble.emplace_back(*comment);
  if (dialect.has_vectors) {
    for (HeaderRow& header : headers) header = ExpandVectorNames(header, vector_sizes);
    std::erase_if(headers, [&](const HeaderRow& header) { return header.size() != width; });
  }
  if (headers.empty() && !preamble.rows.empty() && !hints.wide) {
    const SampleRow& last = preamble.rows.back();
    if (last.trimmed_size() > 1 && dialect.delimiter != ' ') {
      ThrowInvalidArgument(
          fmt::format("{}: it has {}, but the rows below have {}. If it is no header, add {}.",
                      table.FormatLocation(last.line), FormatCount(last.trimmed_size(), "name"),
                      FormatCount(width, "cell"), FormatOption("skip", std::to_string(last.line))));
    }
    table.AddNotice(fmt::format("line {} does not name {}, so it is read as a title", last.line,
                                FormatCount(width, "column")));
  }
  NameColumns(headers, hints.names, table.columns);
  for (std::size_t i = 0; i < std::min(width, sample.affixes.size()); ++i) {
    Column& column = table.columns[i];
    column.affix = sample.affixes[i];
    if (column.unit.empty()) column.unit = EscapeText(column.affix);
  }
  table.columns[0].is_row_index =
      numbered ? rows[0].cells[0].empty() : table.has_header() && !table.columns[0].has_name;
  ReadDeclarations(preamble, table);
  return layout;
}

}  // namespace driftfield::tables
