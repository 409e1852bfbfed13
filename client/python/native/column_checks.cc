// The readers' rules for data that Python sends itself.
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "client/python/native/bridge.h"
#include "client/python/native/frame_table.h"
#include "client/python/native/reader_options.h"
#include "client/tables/columns.h"
#include "client/tables/covariate_columns.h"
#include "client/tables/sentinel_values.h"
#include "client/tables/text.h"
#include "driftfield/types.h"

namespace driftfield::python {
namespace {

// Masks the declared missing values of an array or, if none is declared, rejects sentinels.
class ValueChecker {
 public:
  ValueChecker(const std::vector<std::string>& names, const tables::Format& format)
      : table_("data", names),
        selection_{.values = MakeIndexes(names.size())},
        detector_(table_, selection_),
        has_missing_option_(!format.missing.empty()),
        missing_(tables::ParseMissingNumbers(format)) {}

  void Check(std::span<double> values) {
    if (has_missing_option_) return MaskMissingValues(values, missing_);
    const Index width = std::ssize(selection_.values);
    const Index chunk_size = width * std::max(kMinChunkRows, kChunkValues / width);
    tables::Block block;
    for (Index first = 0; first < std::ssize(values); first += chunk_size) {
      const Index size = std::min(chunk_size, std::ssize(values) - first);
      const Eigen::Map<const Eigen::ArrayXd> chunk(&values[first], size);
      if (size < chunk_size || ExtendRange(chunk, width)) {
        block.values.insert(block.values.end(), chunk.begin(), chunk.end());
        for (Index row = 0; row < size / width; ++row) block.lines.push_back(row_count_ + row);
      }
      row_count_ += size / width;
    }
    detector_.Check(block);
  }

 private:
  static constexpr Index kChunkValues = 512;
  static constexpr Index kMinChunkRows = 32;

  // Returns false if `chunk` lies within the range of the earlier values. The detector ignores such
  // values, and this test is several times as quick.
  bool ExtendRange(const Eigen::Map<const Eigen::ArrayXd>& chunk, Index width) {
    if (min_values_.size() == 0) {
      min_values_.setConstant(chunk.size(), HUGE_VAL);
      max_values_.setConstant(chunk.size(), -HUGE_VAL);
    } else if ((chunk - chunk.max(min_values_).min(max_values_)).abs().sum() == 0) {
      return false;
    }
    for (Index column = 0; column < width; ++column) {
      double min_value = min_values_[column], max_value = max_values_[column];
      for (Index i = column; i < chunk.size(); i += width) {  // These forms skip a NaN.
        min_value = std::min(min_value, chunk[i]);
        max_value = std::max(max_value, chunk[i]);
      }
      min_values_.reshaped(width, chunk.size() / width).row(column) = min_value;
      max_values_.reshaped(width, chunk.size() / width).row(column) = max_value;
    }
    return true;
  }

  static std::vector<int> MakeIndexes(std::size_t count) {
    std::vector<int> indexes(count);
    std::iota(indexes.begin(), indexes.end(), 0);
    return indexes;
  }

  const NamedTable table_;
  const tables::Selection selection_;
  tables::SentinelValueDetector detector_;
  const bool has_missing_option_;
  const std::vector<double> missing_;
  Eigen::ArrayXd min_values_, max_values_;  // Of each column, repeated to the size of a chunk.
  std::int64_t row_count_ = 0;
};

ValueChecker* GetChecker(const Json& request) {
  return ViewBuffer<ValueChecker>(request.at("checker")).data();
}

}  // namespace

Json CreateValueChecker(const Json& request, const Host& /*host*/) {
  const tables::Format format = ParseTrackOptions(request.at("options")).format;
  return MakeBuffer(std::span(new ValueChecker(request.at("names"), format), 1));
}

Json CheckValues(const Json& request, const Host& /*host*/) {
  GetChecker(request)->Check(ViewBuffer<double>(request.at("values")));
  return nullptr;
}

Json DestroyValueChecker(const Json& request, const Host& /*host*/) {
  delete GetChecker(request);
  return nullptr;
}

Json FindColumns(const Json& request, const Host& /*host*/) {
  const NamedTable table(request.at("name"), request.at("names"));
  const tables::ColumnFinder finder(table);
  std::vector<int> indexes;
  std::vector<bool> is_used(table.columns.size());
  for (const Json& query : request.at("queries")) {
    const int index = indexes.emplace_back(finder.Find(query, /*allow_index=*/false));
    if (is_used[index]) {
      tables::ThrowInvalidArgument(table.file + ": two names match the column " +
                                   tables::QuoteText(table.columns[index].name));
    }
    is_used[index] = true;
  }
  return indexes;
}

Json ParseSeason(const Json& request, const Host& /*host*/) {
  return tables::ParseSeason(request.at("text"), request.at("time_unit"), /*time_scale=*/1);
}

Json ClassifyNames(const Json& request, const Host& /*host*/) {
  std::vector<std::string> names = request.at("names");
  names.emplace_back("(values)");
  NamedTable table("data", names);
  for (tables::Column& column : table.columns) {
    column.kind = tables::CellKind::kNumber;
    column.is_categorical = true;
  }
  const tables::Selection selection =
      tables::ChooseRoles(table, {.step = 1, .columns = {names.back()}}).selection;
  return {{"time", selection.time}, {"track", selection.track}};
}

}  // namespace driftfield::python
