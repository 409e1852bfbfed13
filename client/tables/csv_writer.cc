#include "client/tables/csv_writer.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/compile.h>
#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace driftfield::tables {
namespace {

constexpr Index kPartValues = 1 << 13;
constexpr Index kBufferValues = 1 << 18;

std::string FormatRows(RowsView rows) {
  constexpr std::size_t kMaxCellLength = sizeof("-2.2250738585072014e-308,");
  std::string text(rows.size() * kMaxCellLength, 0);
  char* position = text.data();
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) {
      position = fmt::format_to(position, FMT_COMPILE("{}"), rows(i, j));
      *position++ = ',';
    }
    position[-1] = '\n';
  }
  text.resize(position - text.data());
  return text;
}

[[noreturn]] void ThrowWriteError() {
  throw Error(ErrorCode::kUnavailable,
              fmt::format("cannot write the result: {}", std::strerror(errno)));
}

}  // namespace

std::string FormatCsvText(std::string_view text) {
  std::string cell(text);
  if (cell.find_first_of("=+-@\t\r") == 0) cell.insert(0, "'");
  if (cell.find_first_of(",;\"\t\r\n") == cell.npos && cell.find_first_of("#%&!") != 0) return cell;
  return fmt::format("\"{}\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}));
}

std::string FormatCsvNumber(double value) { return fmt::format("{}", value); }

CsvWriter::CsvWriter(std::FILE* file, const std::vector<std::string>& header)
    : file_(file), buffer_(1 + kBufferValues / std::ssize(header), header.size()) {
  std::vector<std::string> cells;
  for (const std::string& name : header) cells.push_back(FormatCsvText(name));
  header_ = absl::StrJoin(cells, ",") + '\n';
}

void CsvWriter::Write(RowsView rows) {
  for (Index first = 0; first < rows.rows();) {
    const Index count = std::min(rows.rows() - first, buffer_.rows() - buffered_rows_);
    buffer_.middleRows(buffered_rows_, count) = rows.middleRows(first, count);
    buffered_rows_ += count;
    first += count;
    if (buffered_rows_ == buffer_.rows()) Flush();
  }
}

void CsvWriter::Write(std::span<const std::string> cells) {
  Flush();
  WriteBytes(absl::StrJoin(cells, ",") + '\n');
}

void CsvWriter::Finish() {
  Flush();
  if (std::fflush(file_) != 0) ThrowWriteError();
}

void CsvWriter::Flush() {
  WriteBytes(std::exchange(header_, ""));
  const Index rows = std::exchange(buffered_rows_, 0);
  const Index part_rows = 1 + kPartValues / buffer_.cols();
  std::vector<std::string> parts((rows + part_rows - 1) / part_rows);
  tbb::parallel_for(Index{0}, std::ssize(parts), [&](Index part) {
    const Index first = part * part_rows;
    parts[part] = FormatRows(buffer_.middleRows(first, std::min(part_rows, rows - first)));
  });
  for (const std::string& part : parts) WriteBytes(part);
}

void CsvWriter::WriteBytes(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) < bytes.size()) ThrowWriteError();
}

}  // namespace driftfield::tables
