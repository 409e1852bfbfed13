// The readers of tables and of .npy files, selected by the file's content.
#include <cstdint>

#include "client/tables/points.h"
#include "client/tables/tracks.h"
#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace driftfield;
  using namespace driftfield::tables;
  const Input input = Input::FromBytes("input", {reinterpret_cast<const char*>(data), size});
  const auto ignore = [](auto&&...) {};
  for (const TrackOptions& options :
       {TrackOptions{.step = 1}, TrackOptions{.time = "1"}, TrackOptions{.time = "1", .track = "2"},
        TrackOptions{.step = 1, .wide = true}, TrackOptions{.step = 1, .track_per_column = true},
        TrackOptions{.time = "1",
        .backward = true,
        .duplicate_policy = DuplicatePolicy::kKeepLast,
        .records_row_order = true},
        TrackOptions{.time = "1", .keep_order = true, .label = "2"},
        TrackOptions{.time = "1", .error_columns = {{"2", "3"}}},
        TrackOptions{.time = "1", .covariates = {"3"}, .seasons = {"year"}, .trend = true},
        TrackOptions{.time = "1,2,3", .format = {.missing = {"-999"}}}}) {
    IgnoreExpectedErrors([&] {
      TrackReader reader({input}, options);
      try {
        reader.Read(ignore);
      } catch (const RestartRequired&) {
        reader.Read(ignore);
      }
    });
  }
  IgnoreExpectedErrors([&] { ReadPoints(input, {"x", "y"}, ignore); });
  IgnoreExpectedErrors([&] {
    PointLabels labels{.column = "id"};
    ReadPoints(input, {"x", "t"}, ignore, {}, {}, {}, 1.0, &labels);
  });
  return 0;
}
