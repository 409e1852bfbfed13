// From rows to tracks: the columns' roles, the order of time, and arrays.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/client/reading.h"

namespace driftfield::tables {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
TEST(Roles, ExcludesTimesLabelsAndRowNumbers) {
  const Numbers x = SimulateRandomWalk(20), y = SimulateRandomWalk(20, 1);
  const ReadResult result = ReadText(MakeLines(",frame,elapsed_h,T,note,empty,id,h", 20,
                                               [&](int i) {
                                                 return fmt::format("{0},{0},{1},{2},fine,,7,{3}",
                                                                    i, 0.1 * i, x[i], y[i]);
                                               }),
                                     kByStep);
  EXPECT_THAT(result.names, ElementsAre("T", "h"));
  for (const char* name : {"x1", "frame", "elapsed_h", "note", "empty", "id"}) {
    EXPECT_THAT(result.notices, HasSubstr(name));
  }
}

TEST(Roles, TracksMayInterleaveAndHaveAnyLabel) {
  const Tracks expected = {{{0, 1}, {1, 3}}, {{0, 1}, {2, 4}}};
  const std::string rows = "\nb c,0,1\nc7,0,2\nb c,1,3\nc7,1,4\n";
  EXPECT_EQ(ReadText("well,t,x" + rows, {.time = "t", .track = "well"}).tracks, expected);
  EXPECT_THAT(ReadText("particle,t,x" + rows, kByTime).notices,
              HasSubstr("'particle' is the track label"));
  EXPECT_EQ(ReadText("id,t,x" + rows, kByTime).tracks, expected);
  EXPECT_THAT(GetErrorMessage("well,t,x" + rows, kByTime), HasSubstr("--track well"));
  EXPECT_THAT(ReadText("well,x\na,1\na,3\nb,2\nb,7\n", {.step = 1, .columns = {"x"}}).notices,
              HasSubstr("--track well"));
}

TEST(Roles, EachFileIsItsOwnTrack) {
  EXPECT_EQ(ReadFiles({"t,x,y\n0,1,2\n", "Y;X;T\n4;3;0\n"}, kByTime).tracks,
            (Tracks{{{0}, {1, 2}}, {{0}, {3, 4}}}));
  EXPECT_THROW(ReadFiles({"1,2\n", "1,2,3\n"}, kByStep), Error);
  EXPECT_THROW(ReadFiles({"t (s),x\n0,1\n", "t (ms),x\n0,1\n"}, kByTime), Error);
  EXPECT_EQ(ReadText("x\n1\n2\nx\n3\n4\n", kByStep).tracks, (Tracks{{{}, {1, 2}}, {{}, {3, 4}}}));
}

TEST(Roles, WideFormatHasOneTrackPerRow) {
  const TrackOptions wide{.step = 1, .wide = true};
  const Tracks expected = {{{}, {1, kGap, 3}}, {{}, {4, 5}}};
  for (const char* form : {"1 NaN 3 NaN\n4 5 NaN NaN\n", "1,,3\n4,5\n",
                           "0,0.5,1,1.5\n1,,3,\n4,5,,\n", "cell,t0,t1,t2\na,1,,3\nb,4,5,\n"}) {
    const ReadResult result = ReadText(form, wide);
    EXPECT_EQ(result.tracks, expected) << form;
    EXPECT_EQ(result.summary.rows, 5);
  }
}

TEST(Order, BackwardNegatesTimes) {
  const std::string text = "t,x\n10,1\n20,2\n40,3\n";
  EXPECT_EQ(ReadText(text, {.time = "t", .backward = true}).tracks,
            (Tracks{{{-40, -20, -10}, {3, 2, 1}}}));
  EXPECT_EQ(ReadText("x\n1\n2\n4\n", {.step = 1, .backward = true}).tracks,
            (Tracks{{{}, {4, 2, 1}}}));
  EXPECT_THAT(ReadText("t,x\n2,1\n1,2\n", kByTime).notices, HasSubstr("--backward"));
}

TEST(Order, FixedStepUsesTimeColumnForOrderAndGaps) {
  EXPECT_EQ(ReadText("date,x\n2024-03-01,3\n2024-02-01,2\n2024-01-01,1\n", kByStep).tracks,
            (Tracks{{{}, {1, 2, 3}}}));
  EXPECT_EQ(ReadText("frame,x\n1,2\n0,1\n2,3\n5,4\n6,5\n", kByStep).tracks,
            (Tracks{{{}, {1, 2, 3, kGap, kGap, 4, 5}}}));
  EXPECT_EQ(ReadText("time,x\n0,1\n1,2\n2,3\n9,4\n10,5\n", kByStep).tracks,
            (Tracks{{{}, {1, 2, 3}}, {{}, {4, 5}}}));
  EXPECT_THAT(GetErrorMessage("frame,x\n0,1\n0,5\n1,2\n1,6\n", kByStep), HasSubstr("--track"));
  EXPECT_EQ(ReadText("time,x\n1,1\n0,2\n", {.step = 1, .keep_order = true}).tracks,
            (Tracks{{{}, {1, 2}}}));
}

TEST(Order, RowCounterOrYearOrdersRows) {
  const Numbers x = SimulateRandomWalk(200);
  const auto years = [&](int i) { return fmt::format("{},{}", 2000 - i, x[199 - i]); };
  EXPECT_EQ(ReadText(MakeLines("Year,x", 200, years), kByStep).tracks, (Tracks{{{}, x}}));
  const auto rounded = [&](int i) { return fmt::format("{:.3f},{}", i / 30.0, x[i]); };
  EXPECT_EQ(ReadText(MakeLines("", 200, rounded), kByStep).tracks, (Tracks{{{}, x}}));
  const auto two_runs = [&](int i) { return fmt::format("{},{}", i % 100, x[i]); };
  EXPECT_THAT(GetErrorMessage(MakeLines("", 200, two_runs), kByStep), HasSubstr("--keep-order"));
  EXPECT_THAT(ReadText("a, b\n1, 2\n3, 5\n", kByStep).names, ElementsAre("a", "b"));
}

TEST(Order, DuplicatePolicyResolvesDuplicateTimes) {
  const std::string text = "t,x\n0,1\n1,2\n1,3\n2,4\n";
  const ReadResult first =
      ReadText(text, {.time = "t", .duplicate_policy = DuplicatePolicy::kKeepFirst});
  EXPECT_EQ(first.tracks, (Tracks{{{0, 1, 2}, {1, 2, 4}}}));
  EXPECT_EQ(first.summary.repeated_time, 1);
  EXPECT_EQ(ReadText(text, {.time = "t", .duplicate_policy = DuplicatePolicy::kKeepLast}).tracks,
            (Tracks{{{0, 1, 2}, {1, 3, 4}}}));
  EXPECT_EQ(ReadText(text, {.time = "t", .keep_order = true}).tracks,
            (Tracks{{{0, 1}, {1, 2}}, {{1, 2}, {3, 4}}}));
}

TEST(Order, RoundedTimestampsAreRegularized) {
  const Numbers x = SimulateRandomWalk(3000);
  for (const double step : {0.5, 0.1, 1.0 / 30, 0.7, 0.013}) {
    for (const bool newest_first : {false, true}) {
      const ReadResult result =
          ReadText(MakeLines("t,x", 3000,
                             [&](int i) {
                               if (newest_first) i = 2999 - i;
                               return fmt::format("{:.0f},{}", 100.3 + i * step, x[i]);
                             }),
                   kByTime);
      const Track& track = result.tracks[0];
      EXPECT_EQ(track.values, x);
      EXPECT_NEAR((track.times[2999] - track.times[0]) / 2999, step, 1e-3 * step);
      EXPECT_NEAR(track.times[1] - track.times[0], step, 1e-3 * step);
      EXPECT_THAT(result.notices, HasSubstr("rounded"));
    }
  }
}

TEST(Order, OtherDuplicatesAreNotTreatedAsRounding) {
  const Numbers a = SimulateRandomWalk(1000), b = SimulateRandomWalk(1000, 3);
  const auto get_error_message = [](auto line, const TrackOptions& options = kByTime) {
    return GetErrorMessage(MakeLines("t,x", 1000, line), options);
  };
  const auto one_duplicate = [&](int i) { return fmt::format("{},{}", i - (i > 500), a[i]); };
  const auto all_twice = [&](int i) { return fmt::format("{},{}", i / 2, a[i / 2]); };
  const auto two_tracks = [&](int i) {
    return fmt::format("{},{}", i / 2, (i % 2 ? a : b)[i / 2]);
  };
  const auto two_rates = [&](int i) { return fmt::format("{},{}", i < 500 ? i / 5 : i / 2, a[i]); };
  EXPECT_THAT(get_error_message(one_duplicate),
              HasSubstr("line 503: it has the same 't' as line 502"));
  EXPECT_THAT(get_error_message(all_twice), HasSubstr("--repeats"));
  EXPECT_THAT(get_error_message(two_tracks), HasSubstr("--track"));
  EXPECT_THAT(get_error_message(two_tracks, kByStep), HasSubstr("--track"));
  EXPECT_THAT(get_error_message(two_rates), HasSubstr("has the same 't'"));
}

TEST(Order, SortingDoesNotInterleaveTracks) {
  const Numbers a = SimulateRandomWalk(500), b = SimulateRandomWalk(500, 3);
  const std::string text = MakeLines("t,x", 1000, [&](int i) {
    return i < 500 ? fmt::format("{},{}", i, a[i]) : fmt::format("{}.5,{}", i - 500, b[i - 500]);
  });
  EXPECT_THAT(GetErrorMessage(text, kByTime), ContainsRegex("goes back.* --track"));
}

TEST(Order, LargeFilesGiveTheSameTracksInAnyOrder) {
  constexpr int kRows = 300'000;
  const Numbers x = SimulateRandomWalk(kRows);
  std::vector<int> order(kRows);
  std::iota(order.begin(), order.end(), 0);
  const auto read = [&] {
    const auto line = [&](int i) { return fmt::format("{},{}", order[i], x[order[i]]); };
    return ReadText(MakeLines("t,x", kRows, line), kByTime);
  };
  const ReadResult sorted = read();
  EXPECT_EQ(sorted.passes, 1);
  EXPECT_TRUE(sorted.tracks[0].values == x);
  std::reverse(order.begin(), order.end());
  EXPECT_EQ(read().tracks, sorted.tracks);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  const ReadResult shuffled = read();
  EXPECT_EQ(shuffled.tracks, sorted.tracks);
  EXPECT_EQ(shuffled.summary.rows, kRows);
  EXPECT_EQ(shuffled.passes, 2);
}

template <typename T>
std::string MakeNpy(std::string_view type, std::string_view shape, const Numbers& numbers,
                    bool fortran = false) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                         type, fortran ? "True" : "False", shape);
  std::string bytes = std::string("\x93NUMPY\x01\0", 8) + char(header.size()) + '\0' + header;
  for (const double number : numbers) {
    const T value(number);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    if (type[0] == '>') std::reverse(bytes.end() - sizeof value, bytes.end());
  }
  return bytes;
}

TEST(Arrays, AnyTypeAndOrder) {
  const Numbers c = {1, 2, 3, 4, 5, 6}, f = {1, 3, 5, 2, 4, 6};
  for (const std::string& bytes :
       {MakeNpy<double>("<f8", "(3, 2)", c), MakeNpy<double>(">f8", "(3, 2)", f, true),
        MakeNpy<float>(">f4", "(3, 2)", c), MakeNpy<Eigen::half>("<f2", "(3, 2)", f, true),
        MakeNpy<long double>("<f16", "(3, 2)", c), MakeNpy<short>("<i2", "(3, 2)", c),
        MakeNpy<double>("<f8", "(6,)", c)}) {
    EXPECT_EQ(ReadText(bytes, kByStep).tracks, (Tracks{{{}, c}}));
  }
}

TEST(Arrays, TracksComeFromAColumnOrTheFirstAxis) {
  const Tracks expected = {{{}, {1, 2, 3, 4}}, {{}, {5, 6, 7, 8}}};
  const Numbers c = {1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_EQ(ReadText(MakeNpy<double>("<f8", "(2, 2, 2)", c), kByStep).tracks, expected);
  EXPECT_EQ(
      ReadText(MakeNpy<double>("<f8", "(2, 2, 2)", {1, 5, 3, 7, 2, 6, 4, 8}, true), kByStep).tracks,
      expected);
  EXPECT_EQ(ReadText(MakeNpy<double>("<f8", "(2, 4)", c), {.step = 1, .wide = true}).tracks,
            expected);
  EXPECT_EQ(ReadText(MakeNpy<double>("<f8", "(3, 3)", {7, 0, 1, 8, 0, 2, 7, 1, NAN}),
                     {.time = "x2", .track = "x1"})
                .tracks,
            (Tracks{{{0, 1}, {1, kGap}}, {{0}, {2}}}));
}

TEST(Arrays, RejectsInvalidArrays) {
  const std::string array = MakeNpy<double>("<f8", "(2,)", {1, 2});
  EXPECT_THAT(GetErrorMessage(array + array, kByStep), HasSubstr("several arrays"));
  EXPECT_THAT(GetErrorMessage(array + "12345678", kByStep), HasSubstr("longer than the shape"));
  EXPECT_THAT(GetErrorMessage(MakeNpy<double>("<f8", "(3, 2)", {1}), kByStep),
              HasSubstr("truncated"));
  EXPECT_THAT(GetErrorMessage(MakeNpy<double>("<f8", "(4294967296, 4294967296)", {1}), kByStep),
              HasSubstr("truncated"));
  EXPECT_THAT(GetErrorMessage(MakeNpy<double>("|O", "(1,)", {1}), kByStep),
              HasSubstr("real numbers"));
  EXPECT_THAT(GetErrorMessage(MakeNpy<double>("<f8", "(0, 2)", {}), kByStep), HasSubstr("empty"));
  EXPECT_THAT(GetErrorMessage(MakeNpy<double>("<f8", "(2,)", {1, INFINITY}), kByStep),
              HasSubstr("row 2"));
}

}  // namespace
}  // namespace driftfield::tables
