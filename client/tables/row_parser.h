// Parses a chunk of delimited text into a block. Chunks can be parsed in parallel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/layout.h"
#include "client/tables/table.h"

namespace driftfield::tables {

// A line that is not a row of data. Whether it is an error may depend on other chunks.
struct LineEvent {
  enum class Kind {
    kSkipped,    // Never an error, such as a row of totals.
    kHeader,     // Repeats the header.
    kPreamble,   // Repeats another line from above the data.
    kText,       // Starts a passage of text, which the next header or the end of the file must end.
    kMalformed,  // Mixes numbers and text. An error, except inside such a passage.
    kError,      // Parsing stopped here.
  };

  Kind kind;
  std::int64_t line;
  std::string reason;
};

// Lines count from 0 at the chunk's start.
struct ParsedChunk {
  Block block;
  std::int64_t line_count = 0;
  std::vector<LineEvent> events;  // In order.
};

// `dates` reads the time column, if that holds dates. With `is_truncated`, the last line may be one
// that its writer has not finished.
ParsedChunk ParseChunk(std::string_view text, bool is_truncated, const Table& table,
                       const Layout& layout, const Format& format, const Selection& selection,
                       const DateParser& dates);

}  // namespace driftfield::tables
