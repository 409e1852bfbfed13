#include "client/tables/records.h"

#include <fast_float/fast_float.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "client/tables/cells.h"
#include "client/tables/plain_number.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr std::size_t kChunkBytes = 1 << 18;
constexpr std::size_t kSampleBytes = 1 << 17;
constexpr std::size_t kMaxRecordBytes = 64 << 20;

std::string_view TrimToLastLine(std::string_view text) {
  return text.substr(0, text.rfind('\n') + 1);
}

std::string_view TrimToLastRecord(std::string_view text, Dialect dialect) {
  text = TrimToLastLine(text);
  if (text.find('"') == std::string_view::npos) return text;
  for (Cursor cursor(text, dialect); cursor.NextRecord();) {
    while (cursor.has_cell()) cursor.NextCell();
    if (cursor.unclosed()) return text.substr(0, cursor.record_start() - text.data());
  }
  return text;
}

bool HasRows(std::string_view text, int row_count) {
  for (Cursor cursor(TrimToLastLine(text), {}); row_count > 0 && cursor.NextRecord();) {
    if (!cursor.at_comment() && cursor.line().find_first_of("0123456789") != text.npos) --row_count;
  }
  return row_count == 0;
}

}  // namespace

bool IsComment(std::string_view line) {
  switch (line[0]) {
    case '#':  // But a spreadsheet's #N/A is a cell.
      return !IsMissing(line.substr(0, line.find_first_of(",;| \t\r\n")));
    case '%':
    case '@':
    case '&':
    case '!':
      return true;
    case '/':
      return line.starts_with("//");
    case '`':
      return line.starts_with("```");
    default:
      return false;
  }
}

bool Cursor::NextRecord() {
  while (open_) NextCell();
  for (; position_ < end_; ++position_, ++lines_) {
    start_ = position_;
    position_ = SkipBlanks(position_);
    if (*position_ == '\n') continue;
    lines_before_ = lines_;
    cell_ = 0;
    comment_ =
        *position_ != '-' && (*position_ < '0' || *position_ > '9') && IsComment({position_, end_});
    open_ = !comment_;
    if (comment_) EndCell(std::find(position_, end_, '\n'));
    return true;
  }
  return false;
}

const char* Cursor::FindCellEnd(const char* position) const {
  const char tab = dialect_.delimiter == ' ' ? '\t' : '\n';
  while (*position != dialect_.delimiter && *position != '\n' && *position != tab) ++position;
  return position;
}

[[gnu::flatten]] bool Cursor::NextNumber(double& value) {
  if (dialect_.decimal == dialect_.delimiter) return false;  // Such numbers stand in quotes.
  const char* after = end_ - position_ >= kPlainNumberLookahead
                          ? ScanPlainNumber(position_, dialect_.decimal, value)
                          : nullptr;
  if (after == nullptr) {
    const auto result = fast_float::from_chars_advanced(
        position_, end_, value, fast_float::parse_options(fast_float::general, dialect_.decimal));
    if (result.ec != std::errc()) return false;
    after = result.ptr;
  }
  if (*after == '\r') ++after;
  if (*after != dialect_.delimiter && *after != '\n') return false;
  EndCell(after);
  return true;
}

[[gnu::flatten]] std::int64_t Cursor::ReadPlainLines(std::size_t cell_count,
                                                     std::vector<double>& values) {
  const char delimiter = dialect_.delimiter, decimal = dialect_.decimal;
  if (decimal == delimiter) return 0;
  const std::size_t old_size = values.size();
  std::size_t line_count = 0, remaining_cells = cell_count;
  const char* const end = end_;
  for (const char* next = position_; end - next >= kPlainNumberLookahead; ++next) {
    double value = 0;
    if ((next = ScanPlainNumber(next, decimal, value)) == nullptr) break;
    values.push_back(value);
    if (--remaining_cells > 0) {
      if (*next != delimiter) break;
      continue;
    }
    if (*next == '\r') ++next;
    if (*next != '\n') break;
    position_ = next + 1;
    remaining_cells = cell_count;
    ++line_count;
  }
  values.resize(old_size + line_count * cell_count);
  lines_ += static_cast<std::int64_t>(line_count);
  return static_cast<std::int64_t>(line_count);
}

std::string_view Cursor::NextCell() {
  const char* first = position_;
  if (*first == '"') {
    const char* close = std::find(first + 1, end_, '"');
    while (close < end_ && close[1] == '"') close = std::find(close + 2, end_, '"');
    if (close == end_) {
      unclosed_ = true;
    } else if (const char* after = FindCellEnd(close + 1); Trim({close + 1, after}).empty()) {
      lines_ += std::count(first, close, '\n');
      EndCell(after);
      return Trim({first + 1, close});
    }
  }
  const char* after = FindCellEnd(first);
  if (cell_ == dialect_.date_time_cell) after = FindCellEnd(SkipBlanks(after));
  EndCell(after);
  return Trim({first, after});
}

std::vector<std::string_view> Cursor::ReadCells() {
  std::vector<std::string_view> cells;
  while (open_) cells.push_back(NextCell());
  return cells;
}

std::string_view Cursor::line() const { return {start_, std::find(start_, end_, '\n')}; }

ChunkReader::ChunkReader(const Input& input, const std::string& encoding)
    : name_(input.name()), live_(input.live()), stream_(input.OpenText(encoding)) {}

void ChunkReader::ReadMore(std::size_t bytes) {
  constexpr std::size_t kMaxCharacterBytes = 8;
  const std::size_t old_size = buffer_.size();
  if (old_size > kMaxRecordBytes) {
    ThrowLimitExceeded(
        fmt::format("{}: a row or the preamble exceeds the limit of {} MiB. Is a quote left open?",
                    name_, kMaxRecordBytes >> 20));
  }
  std::size_t size = old_size;
  buffer_.resize(old_size + bytes + kMaxCharacterBytes);
  do {
    const std::size_t count = stream_->Read(std::span(buffer_).subspan(size));
    ended_ = count == 0;
    size += count;
  } while (!ended_ && size < old_size + bytes && (!live_ || stream_->WaitUntilReadable({})));
  buffer_.resize(size);

  for (std::size_t position = buffer_.find('\r', old_size - (old_size > 0));
       position < size && position + 1 < size; position = buffer_.find('\r', position + 1)) {
    if (buffer_[position + 1] != '\n') buffer_[position] = '\n';
  }
  if (ended_ && size > 0 && buffer_.back() != '\n') {
    lacks_final_newline_ = true;
    buffer_ += '\n';
  }
  // Spreadsheets leave rows of bare delimiters below the data.
  if (ended_) {
    const std::size_t last = buffer_.find_last_not_of(",;|\t \r\n");
    buffer_.resize(last == buffer_.npos ? 0 : buffer_.find('\n', last) + 1);
  }
}

std::string_view ChunkReader::PeekSample() {
  const auto has_enough_rows = [&] {
    if (!live_) return HasRows(buffer_, buffer_.size() < 8 * kSampleBytes ? 200 : 8);
    return HasRows(buffer_, 20) ||
           (HasRows(buffer_, 3) && !stream_->WaitUntilReadable(std::chrono::milliseconds(500)));
  };
  while (!ended_ && !has_enough_rows()) ReadMore(std::max(kSampleBytes, buffer_.size()));
  return TrimToLastLine(buffer_);
}

void ChunkReader::Skip(std::size_t bytes) {
  // The next chunk is then of full size, which the checks of the first rows rely on.
  while (!ended_ && buffer_.size() < bytes) ReadMore(bytes - buffer_.size() + kChunkBytes);
  buffer_.erase(0, bytes);
}

std::string ChunkReader::ReadChunk(Dialect dialect) {
  std::size_t size = 0;
  while (!ended_ && (size = TrimToLastRecord(buffer_, dialect).size()) == 0) {
    ReadMore(std::max(live_ ? kSampleBytes : kChunkBytes, buffer_.size()));
  }
  if (ended_) size = buffer_.size();
  std::string chunk = std::move(buffer_);
  buffer_ = chunk.substr(size);
  chunk.resize(size);
  return chunk;
}

}  // namespace driftfield::tables
