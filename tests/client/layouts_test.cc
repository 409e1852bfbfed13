// The layouts that trackers, simulation programs and data archives write.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/client/reading.h"

namespace driftfield::tables {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const Numbers kX = SimulateRandomWalk(400), kY = SimulateRandomWalk(400, 3);

// Rows of (kX, kY) at times 0, 1, 2...
Tracks MakeExpectedTrack(int row_count) {
  Track track;
  for (int i = 0; i < row_count; ++i) {
    track.times.push_back(i);
    track.values.insert(track.values.end(), {kX[i], kY[i]});
  }
  return {track};
}

// Those rows from `first` to before `end`, with `shift` added to x after the first of them.
std::string FormatRows(int first, int end, double shift = 0) {
  std::string text;
  for (int i = first; i < end; ++i)
    text += fmt::format(" {} {} {}\n", i, kX[i] + (i > first ? shift : 0), kY[i]);
  return text;
}

TEST(Layouts, EachColumnMayBeATrack) {
  const ReadResult result =
      ReadText("1 4 0\n2 NaN 0.5\n3 6 1.5\n", {.time = "3", .track_per_column = true});
  EXPECT_EQ(result.tracks, (Tracks{{{0, 0.5, 1.5}, {1, 2, 3}}, {{0, 0.5, 1.5}, {4, kGap, 6}}}));
  EXPECT_THAT(result.names, ElementsAre("x1"));
  EXPECT_EQ(
      ReadFiles({"a,b\n1,2\n3,4\n", "c\n5\n6\n"}, {.step = 1, .track_per_column = true}).tracks,
      (Tracks{{{}, {1, 3}}, {{}, {2, 4}}, {{}, {5, 6}}}));
}

TEST(Layouts, YearByMonthGridIsOneTrack) {
  std::string rows;
  Numbers expected(kX.begin(), kX.begin() + 240);
  expected.back() = kGap;
  for (int i = 0; i < 240; ++i) {
    if (i % 12 == 0) rows += fmt::format("\n {}", 1950 + i / 12);
    rows += fmt::format(" {}", i == 239 ? -99.9 : kX[i]);
  }
  const Format format{.missing = {"-99.90"}};
  for (const std::string& text : {" 1950 1969" + rows + "\n -99.9\n An index\n",
                                  "Year Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec" + rows}) {
    const ReadResult result = ReadText(text, {.step = 1, .format = format});
    EXPECT_THAT(result.names, ElementsAre("x1"));
    EXPECT_EQ(result.tracks, (Tracks{{{}, expected}}));
    EXPECT_EQ(ReadText(text, {.time = "1", .format = format}).tracks[0].times[18], 1951.5);
  }
  EXPECT_EQ(
      ReadText("year a b c d e f g h i j k l" + rows, {.step = 1, .format = format}).names.size(),
      12);
}

TEST(Layouts, GraceDataSetsAreCoordinates) {
  std::string sets[2];
  for (int i = 0; i < 400; ++i) {
    sets[0] += fmt::format(" {} {}\n", i, kX[i]);
    sets[1] += fmt::format(" {} {}\n", i, kY[i]);
  }
  const std::string first = "@ yaxis label \"vec 1\"\n" + sets[0] +
                            "&\n@ xaxis label \"Time (ps)\"\n@ yaxis label \"vec 2\"\n";
  const ReadResult result = ReadText(first + sets[1] + "&\n", {.time = "1"});
  EXPECT_EQ(result.tracks, MakeExpectedTrack(400));
  EXPECT_THAT(result.names, ElementsAre("vec 1", "vec 2"));
  EXPECT_EQ(result.time_unit, "ps");
  EXPECT_THAT(GetErrorMessage(first + " 0 1\n 2 5\n", {.time = "1"}), HasSubstr("has the same"));
}

TEST(Layouts, RestartedRunReplacesEarlierRows) {
  for (const std::string header : {"#! FIELDS t x y\n#! SET min_x -pi\n", "# t x y\n", "t x y\n"}) {
    SCOPED_TRACE(header);
    const std::string start = header + FormatRows(0, 100), end = header + FormatRows(100, 400);
    const ReadResult repeated = ReadText(start + FormatRows(100, 101) + end, kByTime);
    EXPECT_EQ(repeated.tracks, MakeExpectedTrack(400));
    EXPECT_EQ(repeated.summary.repeated_time, 1);
    // Two runs from the checkpoint at 100 diverge and crash.
    const ReadResult crashed = ReadText(
        start + FormatRows(100, 130, 0.5) + header + FormatRows(100, 120, 0.25) + end, kByTime);
    EXPECT_EQ(crashed.tracks, MakeExpectedTrack(400));
    EXPECT_EQ(crashed.summary.repeated_time, 50);
    // An independent run is not a continuation, even from the same state.
    EXPECT_THAT(GetErrorMessage(start + header + FormatRows(0, 100, 9), kByTime),
                HasSubstr("--keep-order"));
  }
}

TEST(Layouts, PlumedBiasIsNoCoordinate) {
  const ReadResult result = ReadText("#! FIELDS t d.x metad.bias\n0 1 2\n1 3 4\n", kByTime);
  EXPECT_THAT(result.names, ElementsAre("d.x"));
  EXPECT_THAT(result.notices, HasSubstr("metad.bias"));
}

TEST(Layouts, LogMayHaveTextAroundItsTables) {
  const std::string header = "units lj\nCreated 500 atoms\nrun 200\n  Step x y\n";
  const std::string footer =
      "Loop time of 1.5 on 1 procs\n\nPair | 0.5 | 0.5\n 500 atoms in group all\nNlocal: 500 ave\n";
  const std::string first = header + FormatRows(0, 201) + footer;
  const TrackOptions options{.time = "Step"};
  const ReadResult result =
      ReadText(first + header + FormatRows(200, 300) + "WARNING: 2 bonds (src/bond.cpp:9)\n" +
                   FormatRows(300, 400) + footer,
               options);
  EXPECT_EQ(result.tracks, MakeExpectedTrack(400));
  EXPECT_THAT(result.notices, HasSubstr("lines 206 to 214"));
  // A table with other columns is neither read nor dropped.
  EXPECT_THAT(GetErrorMessage(first + "Step y x\n" + FormatRows(200, 400), options),
              HasSubstr("line 206"));
  EXPECT_THAT(GetErrorMessage(first + "Step x y z\n201 1 2 3\n", options), HasSubstr("line 206"));
}

TEST(Layouts, VectorsBecomeOneColumnPerComponent) {
  const std::string text = MakeLines("#  step  pos   dist", 50, [](int i) {
    return fmt::format("  {}   ( {} , {} )   {}", i, kX[i], kY[i], kX[i + 50]);
  });
  EXPECT_THAT(ReadText(text, {.time = "step"}).names, ElementsAre("pos_1", "pos_2", "dist"));
  EXPECT_EQ(ReadText(text, {.time = "step", .columns = {"pos_1", "pos_2"}}).tracks,
            MakeExpectedTrack(50));
  EXPECT_EQ(ReadText(text, {.step = 1, .columns = {"dist"}}).tracks[0].values,
            Numbers(kX.begin() + 50, kX.begin() + 100));
}

TEST(Layouts, NamesAreJoinedAcrossHeaderRows) {
  const std::string rows = MakeLines("coords,x,y,likelihood,x,y,likelihood", 50, [](int i) {
    return fmt::format("{},{},{},0.9,{},{},0.8", i, kX[i], kY[i], kX[i + 50], kY[i + 50]);
  });
  for (const std::string header :
       {"scorer,m,m,m,m,m,m\nbodyparts,nose,nose,nose,tail,tail,tail\n", ",nose,,,tail,,\n"}) {
    EXPECT_THAT(ReadText(header + rows, kByStep).names,
                ElementsAre("nose x", "nose y", "tail x", "tail y"));
    EXPECT_EQ(
        ReadText(header + rows, {.step = 1, .columns = {"nose x", "nose y"}}).tracks[0].values,
        MakeExpectedTrack(50)[0].values);
  }
}

TEST(Layouts, FirstColumnIsJoinedToo) {
  EXPECT_THAT(ReadText("a,a,b,b\nx,y,x,y\n1,2,3,4\n", kByStep).names,
              ElementsAre("a x", "a y", "b x", "b y"));
}

TEST(Trackers, EachBranchIsATrack) {
  // The daughters' rows are in either order.
  const std::string text =
      "TRACK_ID,POSITION_X,POSITION_T,AREA\n7,0,0,1\n7,1,1,2\n7,4,2,1\n7,-2,2,3\n7,-3,3,1\n7,5,3,"
      "2\n7,3,4,1\n7,-1,4,2\n8,9,0,1\n";
  const ReadResult result = ReadText(text, {.time = "POSITION_T"});
  EXPECT_THAT(result.tracks,
              testing::UnorderedElementsAre(Track{{0, 1}, {0, 1}}, Track{{2, 3, 4}, {4, 5, 3}},
                                            Track{{2, 3, 4}, {-2, -3, -1}}, Track{{0}, {9}}));
  EXPECT_EQ(result.summary.tracks, 4);
  EXPECT_THAT(GetErrorMessage(text, {.time = "POSITION_T", .columns = {"AREA"}}),
              AllOf(HasSubstr("splits"), Not(HasSubstr("--repeats"))));
}

TEST(Trackers, TrackLabelMayBeEmptyInTheFirstRows) {
  const std::string unlinked =
      MakeLines("TRACK_ID,x,t", 1200, [](int i) { return fmt::format(",{},{}", kX[i % 400], i); });
  const ReadResult result = ReadText(unlinked + "\n0,1,0\n1,2,0\n0,3,1\n", kByTime);
  EXPECT_EQ(result.tracks, (Tracks{{{0, 1}, {1, 3}}, {{0}, {2}}}));
  EXPECT_EQ(result.summary.missing_track, 1200);
  EXPECT_EQ(ReadText(unlinked, kByTime).tracks[0].values.size(), 1200);
}

TEST(Trackers, MovebankAndTrackpyGiveOnlyPositions) {
  const ReadResult result = ReadText(
      "event-id,timestamp,location-long,location-lat,gps:hdop,tag-local-identifier,individual-"
      "local-identifier\n"
      "3,1970-01-01,1,2,0.5,100,A\n5,1970-01-02,3,4,0.7,100,A\n9,1970-01-01,5,6,0.6,100,B\n11,1970-"
      "01-02,7,8,0.9,100,B\n",
      {.time = "timestamp"});
  EXPECT_EQ(result.tracks, (Tracks{{{0, 1}, {1, 2, 3, 4}}, {{0, 1}, {5, 6, 7, 8}}}));
  EXPECT_THAT(ReadText("x,y,mass,size,frame,particle\n1,2,9,3,0,0\n3,4,8,2,1,0\n", kByStep).names,
              ElementsAre("x", "y"));
}

TEST(Trackers, DistinguishesLabelsFromMeasurements) {
  for (const std::string name : {"animal_id", "Subject", "cell", "Track No", "walker"}) {
    EXPECT_EQ(ReadText(name + ",x\n1,1\n1,2\n2,3\n2,4\n", kByStep).tracks,
              (Tracks{{{}, {1, 2}}, {{}, {3, 4}}}))
        << name;
  }
  const std::string text =
      "cell,particle "
      "number,path,lipid,sample_id\n1,1,0.5,1,4\n2,2,0.7,2,9\n1,1,0.6,4,11\n2,2,0.1,3,12\n";
  EXPECT_THAT(ReadText(text, kByStep).names,
              ElementsAre("cell", "particle number", "path", "lipid"));
  EXPECT_EQ(ReadText("t,track,x\n0,a b,1\n1,a\u00A0b,2\n2,a\tb\u00A0,3\n", kByTime).tracks,
            (Tracks{{{0, 1, 2}, {1, 2, 3}}}));
  const std::string doses =
      MakeLines("dose,x", 40, [](int i) { return fmt::format("{} mM,{}", i / 20, kX[i]); });
  EXPECT_THAT(ReadText(doses, kByStep).names, ElementsAre("x"));
}

TEST(Trackers, InterleavedTracksAreFoundWithoutDuplicateTimes) {
  const std::string text = MakeLines("t,bird,x", 800, [](int i) {
    return fmt::format("{},{},{}", i, "ab"[i % 2], (i % 2 ? kX : kY)[i / 2]);
  });
  EXPECT_THAT(GetErrorMessage(text, kByTime), HasSubstr("--track bird"));
  EXPECT_EQ(ReadText(text, {.time = "t", .track = "bird"}).tracks[1].values, kX);
  const std::string classified = MakeLines("t,sign,x", 399, [](int i) {
    return fmt::format("{},{},{}", i, kX[i + 1] > kX[i] ? "up" : "down", kX[i + 1] - kX[i]);
  });
  EXPECT_EQ(ReadText(classified, kByTime).tracks.size(), 1);
}

TEST(BinaryFormats, MessageGivesThePythonCall) {
  const std::pair<std::string, const char*> files[] = {
      {"PAR1\x15\x04", "Parquet"},
      {"CDF\x01", "NetCDF"},
      {"\x89HDF\r\n", "HDF5"},
      {"MATLAB 5.0 MAT-file", ".mat"},
      {"PK\x03\x04...[Content_Types].xml", ".xlsx"}};
  for (const auto& [bytes, name] : files) {
    EXPECT_THAT(GetErrorMessage(bytes, kByTime),
                AllOf(HasSubstr(name), HasSubstr(R"(driftfield.fit("file", time="t"))")));
  }
  EXPECT_THAT(GetErrorMessage("CDF\x02", {.step = 0.5, .columns = {"a\"\\", "b"}}),
              HasSubstr(R"(fit("file", dt=0.5, columns=["a\"\\", "b"]))"));
  EXPECT_THAT(ReadText("CDF,PAR1\n1,2\n", kByStep).names, ElementsAre("CDF", "PAR1"));
}

}  // namespace
}  // namespace driftfield::tables
