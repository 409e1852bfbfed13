// A Python data frame as a Table, so that it gets the same column roles and checks as a file.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/python/native/bridge.h"
#include "client/tables/table.h"

namespace driftfield::python {

// A Table with only names, for looking columns up.
class NamedTable : public tables::Table {
 public:
  NamedTable(const std::string& source_name, const std::vector<std::string>& names);

  bool PrepareTimes(int /*column*/, bool /*ordering_only*/) override { return true; }
  void Read(const tables::Selection& /*selection*/, const tables::BlockSink& /*sink*/) override {}
};

// Python converts only the columns that are selected, when the table asks for them. A stream is a
// sequence of frames, which `description` starts; it can be read only once.
class FrameTable : public NamedTable {
 public:
  FrameTable(const Json& description, tables::Format format, const Host& host);

  bool PrepareTimes(int column, bool ordering_only) override;

  // Groups each frame's rows by track.
  void Read(const tables::Selection& selection, const tables::BlockSink& sink) override;

 private:
  void DescribeColumn(const Json& description, tables::Column& column) const;

  // The first `row_count` cells of these columns as a text table, after a column of row numbers.
  // It parses every spelling of a time that a file may have.
  std::unique_ptr<Table> OpenAsText(const std::vector<int>& indexes, std::int64_t row_count) const;
  std::vector<double> ParseTimes(const tables::Selection& selection) const;

  void ReadFrame(const tables::Selection& selection, const tables::BlockSink& sink);

  const tables::Format format_;
  const Host& host_;
  const bool is_stream_;
  std::int64_t row_count_;      // Of the current frame.
  std::int64_t first_row_ = 0;  // Its offset in a stream.
  std::vector<bool> needs_parsing_;
  bool ordering_only_ = false;
  std::vector<double> parsed_times_;  // Of the current frame, kept between reads.
};

// Sets the values that equal one of `missing` to NaN.
void MaskMissingValues(std::span<double> values, const std::vector<double>& missing);

}  // namespace driftfield::python
