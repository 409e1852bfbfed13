// Splits delimited text into chunks of whole records, and records into cells.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/input.h"

namespace driftfield::tables {

struct Dialect {
  char delimiter = ',';  // A space stands for any run of spaces and tabs.
  char decimal = '.';
  int date_time_cell = -1;   // Between spaces, this cell is two words: a date and a time.
  bool has_vectors = false;  // Between spaces, the punctuation of "( 1 , 2 )" is skipped.
};

// Whether the line that starts here is a comment, or a directive to a plotting program.
bool IsComment(std::string_view line);

// Iterates over text that ends in a line feed. A quoted cell may contain delimiters and line feeds.
// No packaged parser reads numbers without a copy, or treats runs of spaces as one delimiter.
class Cursor {
 public:
  Cursor(std::string_view text, Dialect dialect)
      : position_(text.data()), end_(text.data() + text.size()), dialect_(dialect) {}

  // Moves to the next record that is not blank. Returns false at the end of the text.
  bool NextRecord();

  bool at_comment() const { return comment_; }
  bool has_cell() const { return open_; }

  // Without spaces or quotes around it.
  std::string_view NextCell();

  // Takes the next cell only if it is a plain number, which is the common case.
  bool NextNumber(double& value);

  // Appends the numbers of the following lines to `values`, while each is `cell_count` finite
  // numbers and single delimiters. The current record must have ended. Returns the line count.
  std::int64_t ReadPlainLines(std::size_t cell_count, std::vector<double>& values);

  std::vector<std::string_view> ReadCells();

  // From the record's start to the end of its first line.
  std::string_view line() const;
  const char* record_start() const { return start_; }

  // Line feeds before the record, and before the cursor.
  std::int64_t lines_before() const { return lines_before_; }
  std::int64_t lines() const { return lines_; }

  // A quote was opened that the text does not close.
  bool unclosed() const { return unclosed_; }

 private:
  bool IsBlank(char c) const {
    return c == ' ' || c == '\r' || (c == '\t' && dialect_.delimiter != '\t');
  }
  const char* SkipBlanks(const char* position) const {
    while (IsBlank(*position)) ++position;
    return position;
  }
  const char* FindCellEnd(const char* position) const;

  // `position` is the delimiter or the line feed after the cell.
  void EndCell(const char* position) {
    ++cell_;
    if (dialect_.delimiter == ' ') {
      position = SkipBlanks(position);
      while (dialect_.has_vectors && (*position == '(' || *position == ',' || *position == ')')) {
        position = SkipBlanks(position + 1);
      }
      if (position[0] == '#' && position[1] == ' ')
        position = std::find(position, end_, '\n');  // A comment ends the row.
    }
    if (*position == '\n') {
      open_ = false;
      ++lines_;
      position_ = position + 1;
    } else {
      position_ = dialect_.delimiter == ' ' ? position : SkipBlanks(position + 1);
    }
  }

  const char* position_;
  const char* end_;
  Dialect dialect_;
  const char* start_ = nullptr;
  std::int64_t lines_ = 0;
  std::int64_t lines_before_ = 0;
  int cell_ = 0;
  bool open_ = false;
  bool comment_ = false;
  bool unclosed_ = false;
};

// Gives text that ends in a line feed, whichever line ends the file has.
class ChunkReader {
 public:
  ChunkReader(const Input& input, const std::string& encoding);

  // The first lines, enough to detect the layout. They are not consumed.
  std::string_view PeekSample();
  void Skip(std::size_t bytes);

  // About 256 KiB of whole records or, from a live input, those that have arrived. Returns an empty
  // string at the end.
  std::string ReadChunk(Dialect dialect);

  double progress() const { return stream_->progress(); }

  // Whether the input is consumed, and its last line had no line end.
  bool is_truncated() const { return lacks_final_newline_ && buffer_.empty(); }

 private:
  void ReadMore(std::size_t bytes);

  std::string name_;
  bool live_;
  std::unique_ptr<ByteStream> stream_;
  std::string buffer_;
  bool ended_ = false;
  bool lacks_final_newline_ = false;
};

}  // namespace driftfield::tables
