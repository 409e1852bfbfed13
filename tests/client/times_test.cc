// Times that are spread over columns, written as digits, rounded or duplicated.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>

#include "tests/client/reading.h"

namespace driftfield::tables {
namespace {

using testing::AllOf;

using testing::HasSubstr;
using testing::Not;

// The date `day` days after 1970-01-01, as "year,month,day".
std::string FormatDateFields(int day) {
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(day))};
  return fmt::format("{},{},{}", int(date.year()), unsigned(date.month()), unsigned(date.day()));
}

void ExpectUniformTimes(const Numbers& times, double first, double step, double tolerance = 1e-9) {
  ASSERT_GT(times.size(), 1);
  for (std::size_t i = 0; i < times.size(); ++i)
    ASSERT_NEAR(times[i], first + i * step, tolerance) << "row " << i;
}

TEST(TimeFields, YearMonthAndDayFormOneTime) {
  const Numbers x = SimulateRandomWalk(800);
  const auto format_row = [&](int i) {
    return fmt::format("{},{}", FormatDateFields(700 + i), x[i]);
  };
  const std::string text = MakeLines("year,month,day,x", 800, format_row);
  EXPECT_EQ(ReadText(text, kByStep).tracks, (Tracks{{{}, x}}));
  EXPECT_EQ(ReadText(MakeLines("", 800, format_row), kByStep).tracks, (Tracks{{{}, x}}));
  for (const ReadResult& result :
       {ReadText(text, {.time = "year,month,day"}), ReadText(text, {.time = "day,month,year"}),
        ReadText(MakeLines("", 800, format_row), {.time = "1,2,3"})}) {
    ASSERT_EQ(result.tracks.size(), 1);
    ExpectUniformTimes(result.tracks[0].times, 700, 1);
    EXPECT_EQ(result.tracks[0].values, x);
    EXPECT_EQ(result.time_unit, "day");
  }
  EXPECT_THAT(GetErrorMessage(text, {}), HasSubstr("--time year,month,day"));
  EXPECT_THAT(GetErrorMessage(text, {.time = "day"}),
              AllOf(HasSubstr("--time year,month,day"), Not(HasSubstr("--repeats"))));
  EXPECT_THAT(GetErrorMessage(text + "\n1975,2,30,1\n", {.time = "year,month,day"}),
              HasSubstr("line 802: '1975,2,30'"));
  EXPECT_EQ(ReadText(text + "\n1975,2,30,NaN\n", kByStep).summary.missing_time, 1);
  // Ten missing days are a gap.
  EXPECT_EQ(ReadText(text + '\n' + FormatDateFields(1510) + ",1\n", kByStep).tracks.size(), 2);
}

TEST(TimeFields, TimeOfDayMayBeFieldsDigitsOrText) {
  const Numbers x = SimulateRandomWalk(200);
  // {0} is the day of January 1971, {1} the hour and {2} the minute.
  const std::tuple<const char*, const char*, const char*> forms[] = {
      {"YY,MM,DD,hh,mm", "1971,1,{0},{1},{2}", "YY,2,DD,hh,5"},
      {"year,doy,hhmm", "1971,{0},{1}{2:02}", "year,doy,hhmm"},
      {"year,month,day,time", "1971,1,{0},{1}:{2:02}:00", "year,month,day,time"},
      {"date,time", "1971-01-{0:02},{1:02}{2:02}", "date"},
      {"date,time", "1971-01-{0:02},{1:02}{2:02}00", "date"},
      {"date,hour,minute", "1971-01-{0:02},{1},{2}", "date"},
      {"time,date", "{1}:{2:02},1971-01-{0:02}", "date,time"},
  };
  for (const auto& [header, pattern, time] : forms) {
    SCOPED_TRACE(pattern);
    const std::string text =
        MakeLines(fmt::format("{},x", header).c_str(), 200, [&, pattern = pattern](int i) {
          return fmt::format(fmt::runtime(pattern), 1 + i / 72, i / 3 % 24, i % 3 * 20) +
                 fmt::format(",{}", x[i]);
        });
    const ReadResult result = ReadText(text, {.time = time});
    ExpectUniformTimes(result.tracks[0].times, 365, 1.0 / 72);
    EXPECT_EQ(result.tracks[0].values, x);
    EXPECT_EQ(ReadText(text, kByStep).tracks, (Tracks{{{}, x}}));
  }
}

TEST(TimeFields, HhmmAloneCountsInMinutes) {
  const Numbers x = SimulateRandomWalk(300);
  const std::string text = MakeLines(
      "t,x", 300, [&](int i) { return fmt::format("{:02}{:02},{}", 9 + i / 60, i % 60, x[i]); });
  const ReadResult result = ReadText(text, kByTime);
  ExpectUniformTimes(result.tracks[0].times, 540, 1);
  EXPECT_EQ(result.time_unit, "minute");
  // Multiples of 100 are valid HHMM too.
  const std::string plain =
      MakeLines("t,x", 20, [&](int i) { return fmt::format("{},{}", 100 * i, x[i]); });
  ExpectUniformTimes(ReadText(plain, kByTime).tracks[0].times, 0, 100);
}

TEST(Rounding, IncreasingTimesAreRegularized) {
  for (const auto& [rate, row_count] :
       {std::pair(30, 2000), {60, 2000}, {80, 2000}, {7, 2000}, {30, 100'000}}) {
    SCOPED_TRACE(rate);
    const Numbers x = SimulateRandomWalk(row_count);
    const std::string text = MakeLines("t,x", row_count, [&, rate = rate](int i) {
      return fmt::format("{:.2f},{}", 0.001 + 1.0 * i / rate, x[i]);
    });
    const ReadResult result = ReadText(text, kByTime);
    const Numbers& times = result.tracks[0].times;
    ExpectUniformTimes(times, times[0], 1.0 / rate, 1e-4);
    EXPECT_THAT(result.notices, HasSubstr("rounded"));
    EXPECT_TRUE(ReadText(text, kByStep).tracks == (Tracks{{{}, x}}));
    EXPECT_TRUE(ReadText(text.substr(4), kByStep).tracks == (Tracks{{{}, x}}));
  }
}

TEST(Rounding, MissingRowsKeepTheirDuration) {
  const Numbers x = SimulateRandomWalk(1100);
  const auto get_frame = [](int row) { return row + row / 100 * 4; };
  const Numbers times =
      ReadText(MakeLines("t,x", 1000,
                         [&](int i) {
                           return fmt::format("{:.2f},{}", get_frame(i) / 30.0, x[get_frame(i)]);
                         }),
               kByTime)
          .tracks[0]
          .times;
  for (int i = 0; i < 1000; ++i) ASSERT_NEAR(times[i], get_frame(i) / 30.0, 5e-4);
}

TEST(Rounding, SubsampleOfAFinerGridKeepsItsTimes) {
  const Numbers x = SimulateRandomWalk(200);
  Numbers times;
  const std::string text = MakeLines("t,x", 200, [&](int i) {
    const int tick = i * 5 / 2;
    return fmt::format("{},{}", times.emplace_back(tick * (10.0 / 511)), x[i]);
  });
  EXPECT_TRUE(ReadText(text, kByTime).tracks[0].times == times);
}

TEST(Rounding, UnevenTimesStayAsTheyAre) {
  const Numbers x = SimulateRandomWalk(8000);
  std::mt19937 random(1);
  int tick = 0;
  const std::pair<std::function<int(int)>, double> schedules[] = {
      {[](int i) { return i + i / 9; }, 0.125},  // Every tenth row is lost.
      {[](int i) { return i + i / 6; }, 1},      // Monday to Saturday.
      {[](int i) { return i + (i > 1000); }, 0.125},
      {[&](int) { return tick += 3 + random() % 2; }, 0.125},
  };
  for (const auto& [get_tick, unit] : schedules) {
    Numbers times;
    std::string text = "t,x\n";
    for (int i = 0; i < 2000; ++i) {
      const int index = get_tick(i);
      text += fmt::format("{},{}\n", times.emplace_back(unit * index), x[index]);
    }
    EXPECT_TRUE(ReadText(text, kByTime).tracks[0].times == times);
  }
}

TEST(Duplicates, IntervalEndpointsAreNotRounding) {
  const Numbers x = SimulateRandomWalk(100);
  const std::string text = MakeLines(
      "t,x", 200, [&](int i) { return fmt::format("{},{}", (i + 1) / 2 * 50, x[i / 2]); });
  for (const TrackOptions& options : {kByTime, kByStep, {.time = "t", .backward = true}}) {
    EXPECT_THAT(GetErrorMessage(text, options),
                AllOf(HasSubstr("both ends"), HasSubstr("--repeats first")));
  }
  const Track track =
      ReadText(text, {.time = "t", .duplicate_policy = DuplicatePolicy::kKeepFirst}).tracks[0];
  ExpectUniformTimes(track.times, 0, 50);
  EXPECT_EQ(Numbers(track.values.begin() + 1, track.values.end()), x);
}

TEST(Duplicates, FixedStepAdviceKeepsConsecutiveTracksApart) {
  const Numbers x = SimulateRandomWalk(100);
  const std::string text =
      MakeLines("frame,x", 100, [&](int i) { return fmt::format("{},{}", i % 10, x[i]); });
  EXPECT_THAT(GetErrorMessage(text, kByStep), HasSubstr("--time frame and --keep-order"));
  EXPECT_EQ(ReadText(text, {.time = "frame", .keep_order = true}).tracks.size(), 10);
}

TEST(Duplicates, AdviceOmitsOptionsThatWouldMixOrDiscardTracks) {
  const Numbers x[] = {SimulateRandomWalk(300), SimulateRandomWalk(300, 3)};
  const auto get_advice = [&](const char* header, auto format_row) {
    return GetErrorMessage(MakeLines(header, 600, format_row), kByTime);
  };
  const auto has_no_lossy_option = AllOf(Not(HasSubstr("--repeats")), Not(HasSubstr("--dt")));
  EXPECT_THAT(
      get_advice("t,x", [&](int i) { return fmt::format("{},{}", i / 2, x[i % 2][i / 2]); }),
      AllOf(HasSubstr("--track"), Not(HasSubstr("--keep-order")), has_no_lossy_option));
  EXPECT_THAT(
      get_advice("t,x", [&](int i) { return fmt::format("{},{}", i % 300, x[i / 300][i % 300]); }),
      AllOf(HasSubstr("--keep-order"), has_no_lossy_option));
  EXPECT_THAT(
      get_advice("t,site,bird,x",
                 [&](int i) { return fmt::format("{},a,{},{}", i / 2, i % 2, x[i % 2][i / 2]); }),
      AllOf(HasSubstr("--track bird"), has_no_lossy_option));
  EXPECT_THAT(
      get_advice("t,x", [&](int i) { return fmt::format("{},{}", i / 2, x[0][i / 2]); }),
      AllOf(HasSubstr("--repeats first"), Not(HasSubstr("--keep-order")), Not(HasSubstr("--dt"))));
}

}  // namespace
}  // namespace driftfield::tables
