// Delimited text as a Table.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "client/tables/grace.h"
#include "client/tables/layout.h"
#include "client/tables/row_parser.h"
#include "client/tables/table.h"
#include "client/tables/text.h"
#include "core/pipeline.h"

namespace driftfield::tables {
namespace {

struct LocatedCell {
  std::int64_t line = 0;
  std::string text;
};

// How many digits the numbers have if all are dates such as 20240131. Otherwise 0.
int CountDateDigits(const std::vector<double>& numbers) {
  if (numbers.size() < 13 || !(numbers[0] > 0 && numbers[0] < 1e15)) return 0;
  const auto digits = static_cast<int>(fmt::format("{}", numbers[0]).size());
  if (digits < 6 || digits > 14 || digits % 2 != 0) return 0;
  DateParser dates(DateOrder::kUnknown, digits);
  for (const double number : numbers) {
    const std::string text = fmt::format("{}", number);
    if (text < "1600" || text > "2300" || !dates.Parse(text)) return 0;
  }
  // Within one month, or one minute, plain counts look just the same.
  const auto [min_value, max_value] = std::minmax_element(numbers.begin(), numbers.end());
  return std::floor(*min_value / 100) == std::floor(*max_value / 100) ? 0 : digits;
}

// Starts a track wherever `number(line)` changes. Number 0 is the track of a plain file.
template <typename Number>
void NameTracks(Block& block, Number number) {
  std::int64_t last = -1;
  for (const std::int64_t line : block.lines) {
    if (number(line) != last) {
      last = number(line);
      block.track_names.push_back(last == 0 ? "" : std::to_string(last));
    }
    block.tracks.push_back(static_cast<int>(block.track_names.size()) - 1);
  }
}

class TextTable : public Table {
 public:
  TextTable(const Input& input, const Format& format, const LayoutHints& hints)
      : input_(input), format_(format), chunk_reader_(std::in_place, input, format.encoding) {
    file = input.name();
    is_live = input.live();
    const std::string_view prefix = chunk_reader_->PeekSample();
    layout_ = FindLayout(prefix, format, hints, *this);
    const std::string_view preamble = prefix.substr(0, layout_.data_offset);
    has_grace_directives_ = preamble.starts_with('@') || preamble.find("\n@") != preamble.npos;
    sample_ = prefix.substr(layout_.data_offset);
    chunk_reader_->Skip(layout_.data_offset);
  }

  bool may_have_data_sets() const { return has_grace_directives_ && !is_live; }

  bool PrepareTimes(int index, bool ordering_only) override {
    Column& column = columns[index];
    bool is_resolved = true;
    if (const int digits = CountDateDigits(column.sample); digits > 0) {
      column.kind = CellKind::kDate;
      dates_ = DateParser(DateOrder::kUnknown, digits);
      AddNotice(fmt::format("column {} holds dates such as {}", QuoteText(column.name),
                            column.sample[0]));
    } else if (column.kind == CellKind::kDate) {
      is_resolved = ResolveDateOrder(index, ordering_only);
    } else if (column.kind == CellKind::kText) {
      VisitCells(sample_, index, [&](std::string_view cell, std::int64_t lines_before) {
        if (IsMissing(cell) || ParseNumber(StripAffix(cell), layout_.dialect.decimal)) return true;
        ThrowInvalidArgument(fmt::format(
            "{}: {} in column {} is neither a number nor a time in a known format, such as "
            "2024-01-31 13:05:01. If the rows are evenly spaced, give {} instead of {}.",
            FormatLocation(layout_.data_line + lines_before), QuoteText(cell),
            QuoteText(column.name), FormatOption("dt"), FormatOption("time")));
      });
      return true;
    } else if (column.kind != CellKind::kTimeOfDay) {
      return true;
    }
    column.unit = "day";
    column.sample.clear();
    VisitCells(sample_, index, [&](std::string_view cell, std::int64_t) {
      const bool clock = column.kind == CellKind::kTimeOfDay;
      const auto time = clock ? ParseTimeOfDay(cell) : dates_.Parse(cell);
      if (time) column.sample.push_back(*time);
      if (time && clock) {
        column.unit = cell.find(':') != cell.rfind(':') ? "second" : "minute, or second if MM:SS";
      }
      return column.sample.size() < kSampleRows;
    });
    return is_resolved;
  }

  void Read(const Selection& selection, const BlockSink& sink) override {
    ChunkReader chunk_reader = chunk_reader_ ? std::move(*chunk_reader_) : Reopen();
    chunk_reader_.reset();
    line_ = layout_.data_line;
    restart_lines.clear();
    text_start_.reset();

    struct Job {
      std::string text;
      bool is_truncated = false;
      double progress = 0;
    };
    const auto fetch = [&] {
      return Job{chunk_reader.ReadChunk(layout_.dialect), chunk_reader.is_truncated(),
                 chunk_reader.progress()};
    };
    const auto parse = [&](const Job& job) {
      ParsedChunk chunk =
          ParseChunk(job.text, job.is_truncated, *this, layout_, format_, selection, dates_);
      chunk.block.progress = job.progress;
      return chunk;
    };
    const auto deliver = [&](ParsedChunk chunk) { EmitChunk(chunk, selection, sink); };

    // A live input must not block on the next chunk, and threads do not pay off for a small one.
    if (input_.live() || input_.size() < (1 << 20)) {
      for (Job job = fetch(); !job.text.empty(); job = fetch()) deliver(parse(job));
    } else {
      const auto fetch_or_stop = [&] {
        Job job = fetch();
        return job.text.empty() ? std::nullopt : std::optional(std::move(job));
      };
      RunPipeline(fetch_or_stop, parse, deliver);
    }
    if (text_start_)
      AddNotice(fmt::format("the text from line {} on is not read as data", text_start_->line));
  }

 private:
  ChunkReader Reopen() const {
    ChunkReader chunk_reader(input_, format_.encoding);
    chunk_reader.Skip(layout_.data_offset);
    return chunk_reader;
  }

  // Calls `visit(cell, line feeds before it)` until that returns false. Returns the line feeds in
  // `text`, or -1 if it was stopped.
  template <typename Visit>
  std::int64_t VisitCells(std::string_view text, int column, Visit visit) const {
    Cursor cursor(text, layout_.dialect);
    while (cursor.NextRecord()) {
      for (int i = 0; i < column && cursor.has_cell(); ++i) cursor.NextCell();
      if (cursor.has_cell() && !visit(cursor.NextCell(), cursor.lines_before())) return -1;
    }
    return cursor.lines();
  }

  // Scans, to the end of the file if necessary, for an unambiguous date.
  bool ResolveDateOrder(int column, bool ordering_only) {
    DateOrder order = format_.date_order;
    DateParser day_first(DateOrder::kDayFirst), month_first(DateOrder::kMonthFirst);
    std::optional<LocatedCell> ambiguity;
    std::optional<std::pair<double, double>> previous;
    bool same_order = true;
    std::int64_t line = layout_.data_line;
    const auto visit = [&](std::string_view cell, std::int64_t lines_before) {
      const auto day = day_first.Parse(cell), month = month_first.Parse(cell);
      if (day.has_value() != month.has_value()) {
        order = day ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
        return false;
      }
      if (!day) return true;
      if (*day != *month && !ambiguity) ambiguity = {line + lines_before, QuoteText(cell)};
      if (previous) same_order &= (*day < previous->first) == (*month < previous->second);
      previous = {*day, *month};
      const bool year_first = cell.find_first_not_of("0123456789") == 4;
      return !year_first || ambiguity;
    };
    if (order == DateOrder::kUnknown && input_.live()) {
      VisitCells(sample_, column, visit);
    } else if (order == DateOrder::kUnknown) {
      ChunkReader chunk_reader = Reopen();
      for (std::string text; !(text = chunk_reader.ReadChunk(layout_.dialect)).empty();) {
        const std::int64_t lines = VisitCells(text, column, visit);
        if (lines < 0) break;
        line += lines;
      }
    }
    dates_ = DateParser(order == DateOrder::kUnknown ? DateOrder::kMonthFirst : order);
    if (format_.date_order == DateOrder::kUnknown) CheckYearIsLast(column, ordering_only);
    const bool is_resolved = order != DateOrder::kUnknown || !ambiguity;
    if (!is_resolved && !(ordering_only && same_order)) {
      ThrowInvalidArgument(
          fmt::format("{}: the date {} may have the day or the month first, and no other date "
                      "resolves it. Add {} or {}.",
                      FormatLocation(ambiguity->line), ambiguity->text, FormatOption("day_first"),
                      FormatOption("month_first")));
    }
    return is_resolved;
  }

  // 24/01/31 is a date with the year at either end. Throws if the total variation of the first
  // rows' times is over twice as large with the year last.
  void CheckYearIsLast(int column, bool ordering_only) {
    DateParser year_first(DateOrder::kYearFirst);
    std::optional<LocatedCell> ambiguity;
    std::optional<std::pair<double, double>> previous;
    double variation_year_first = 0, variation_year_last = 0;
    bool always_read = true, same_order = true;
    VisitCells(sample_, column, [&](std::string_view cell, std::int64_t lines_before) {
      const auto first = year_first.Parse(cell), last = dates_.Parse(cell);
      if (!first) return always_read = !last;
      if (first != last && !ambiguity)
        ambiguity = {layout_.data_line + lines_before, QuoteText(cell)};
      const double time = last.value_or(NAN);
      if (previous) {
        variation_year_first += std::abs(*first - previous->first);
        variation_year_last += std::abs(time - previous->second);
        same_order &= (*first < previous->first) == (time < previous->second);
      }
      previous = {*first, time};
      return true;
    });
    const bool year_last = variation_year_last <= 2 * variation_year_first;
    if (!ambiguity || !always_read || year_last) return;
    if (ordering_only && same_order && !std::isnan(variation_year_last)) return;
    ThrowInvalidArgument(fmt::format("{}: the date {} may have the year first. Add {}, {} or {}.",
                                     FormatLocation(ambiguity->line), ambiguity->text,
                                     FormatOption("year_first"), FormatOption("day_first"),
                                     FormatOption("month_first")));
  }

  void AddSkipNotice(const std::string& lines, std::string_view reason) {
    constexpr std::size_t kMaxNotices = 10;
    if (notices.size() < kMaxNotices && !reason.empty()) {
      AddNotice(fmt::format("{} not read as data: {}", lines, reason));
    }
  }

  // Applies a chunk's events, given the lines of its rows. Returns the first error.
  std::optional<LineEvent> ApplyEvents(std::vector<LineEvent>& events,
                                       std::span<const std::int64_t> row_lines) {
    using enum LineEvent::Kind;
    const auto is_text_among_rows = [&](std::int64_t end_line) {
      if (!text_start_) return false;
      const auto next_row = std::ranges::upper_bound(row_lines, text_start_->line);
      return next_row != row_lines.end() && *next_row < end_line;
    };
    for (LineEvent& event : events) {
      event.line += line_;
      if (is_text_among_rows(event.line) || (text_start_ && event.kind == kError))
        return text_start_;
      if (text_start_ && event.kind != kHeader) continue;
      if (event.kind == kMalformed || event.kind == kError) return event;
      if (event.kind == kText) {
        text_start_ = event;
      } else if (text_start_) {
        AddSkipNotice(fmt::format("lines {} to {} are", text_start_->line, event.line),
                      "they are text between tables");
        text_start_.reset();
      } else {
        AddSkipNotice(fmt::format("line {} is", event.line), event.reason);
      }
      if (event.kind == kHeader || event.kind == kPreamble) restart_lines.push_back(event.line);
    }
    return is_text_among_rows(std::numeric_limits<std::int64_t>::max()) ? text_start_
                                                                        : std::nullopt;
  }

  void EmitChunk(ParsedChunk& chunk, const Selection& selection, const BlockSink& sink) {
    Block& block = chunk.block;
    for (std::int64_t& line : block.lines) line += line_;
    const std::optional<LineEvent> error = ApplyEvents(chunk.events, block.lines);
    line_ += chunk.line_count;
    // A live stream keeps the rows before an error.
    if (error)
      block.Truncate(
          is_live ? std::ranges::lower_bound(block.lines, error->line) - block.lines.begin() : 0);
    if (selection.wide_from >= 0) {
      NameTracks(block, [](std::int64_t line) { return line; });
    } else if (selection.track < 0 && selection.time < 0 && !restart_lines.empty()) {
      // Without times, the interval across a repeated header is unknown, so a new track starts.
      NameTracks(block, [&](std::int64_t line) {
        return std::ranges::upper_bound(restart_lines, line) - restart_lines.begin();
      });
    }
    if (block.size() > 0) sink(block);
    if (error)
      ThrowInvalidArgument(fmt::format("{}: {}", FormatLocation(error->line), error->reason));
  }

  const Input input_;
  const Format format_;
  std::optional<ChunkReader> chunk_reader_;  // Set from construction until the first Read.
  Layout layout_;
  std::string sample_;  // The first rows of data.
  DateParser dates_;
  bool has_grace_directives_ = false;

  // The state of a Read.
  std::int64_t line_ = 0;
  std::optional<LineEvent> text_start_;  // Of a passage of text that no header has ended yet.
};

}  // namespace

std::unique_ptr<Table> OpenTextTable(const Input& input, const Format& format,
                                     const LayoutHints& hints) {
  auto table = std::make_unique<TextTable>(input, format, hints);
  const auto joined =
      table->may_have_data_sets() ? JoinGraceDataSets(input, format.encoding) : std::nullopt;
  if (!joined) return table;
  Format joined_format = format;
  joined_format.encoding.clear();
  table = std::make_unique<TextTable>(*joined, joined_format, hints);
  table->AddNotice("the data sets that '&' separates are read side by side, as columns");
  return table;
}

}  // namespace driftfield::tables
