// How text files are written: delimiters, numbers, headers, dates and encodings.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <random>

#include "client/tables/csv_writer.h"
#include "client/tables/points.h"
#include "client/tables/text.h"
#include "tests/client/reading.h"

namespace driftfield::tables {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;

const std::string kClean = "t,x,y\n0,1234.5,-2\n0.5,0.25,3\n1,-7.125,0.5\n";
const Tracks kCleanTracks = {{{0, 0.5, 1}, {1234.5, -2, 0.25, 3, -7.125, 0.5}}};

std::string CompressGzip(std::string text) {
  z_stream state{};
  deflateInit2(&state, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string compressed(text.size() + 1000, 0);
  state.next_in = reinterpret_cast<Bytef*>(text.data());
  state.avail_in = text.size();
  state.next_out = reinterpret_cast<Bytef*>(compressed.data());
  state.avail_out = compressed.size();
  deflate(&state, Z_FINISH);
  compressed.resize(state.total_out);
  deflateEnd(&state);
  return compressed;
}

std::string EncodeUtf16(const std::string& ascii) {
  std::string text = "\xFF\xFE";
  for (const char c : ascii) text += {c, 0};
  return text;
}

TEST(TextFiles, AllDialectsGiveTheSameTrack) {
  const std::string rows = kClean.substr(6);
  const std::string forms[] = {
      kClean,
      "\xEF\xBB\xBF" + kClean,
      EncodeUtf16(kClean),
      CompressGzip(kClean),
      CompressGzip(kClean) + std::string(100'000, 0),
      CompressGzip("t,x,y\n") + CompressGzip(rows),
      "t,x,y\r\n0,1234.5,-2\r\n0.5,0.25,3\r\n1,-7.125,0.5",
      "t,x,y\r0,1234.5,-2\r0.5,0.25,3\r1,-7.125,0.5\r",
      "t;x;y\n0;1234,5;-2\n0,5;0,25;3\n1;-7,125;0,5\n",
      "t;x;y\n0;1.234,5;-2\n0,5;0,25;3\n1;-7,125;0,5\n",
      "t\tx\ty\n0\t1\u00A0234,5\t-2\n0,5\t0,25\t3\n1\t-7,125\t0,5\n",
      "t x y\n0 1234,5 -2\n0,5 0,25 3\n1 -7,125 0,5\n",
      "t,x,y\n0,\"1234,5\",-2\n\"0,5\",\"0,25\",3\n1,\"-7,125\",\"0,5\"\n",
      "t,x,y\n0,\"1,234.5\",\u22122\n+0.5,.25,3.\n1e0,-0.7125D+01,5E-1\n",
      "   t       x    y\n   0  1234.5   -2\n 0.5    0.25\t3  \n   1  -7.125  0.5 # last\n",
      "t\t\tx\t\ty\n0\t\t1234.5\t-2\n0.5\t0.25\t\t3\n1\t\t-7.125\t\t0.5\n",
      "t | x | y\n0 | 1234.5 | -2\n0.5 | 0.25 | 3\n1 | -7.125 | 0.5\n",
      "\"t\", \"x\", \"y\"\n\"0\", \"1234.5\", \"-2\"\n0.5, 0.25, 3\n1, -7.125, 0.5\n",
      "t,x,y,\n0,1234.5,-2,\n\n  \n,,,\n0.5,0.25,3,\n1,-7.125,0.5,\n,,,\n",
      "t,x,y\n0,1234.5,-2,\n0.5,0.25,3,\n1,-7.125,0.5,\n",
      "y,note,x,t\n-2,\"a, \"\"b\"\"\nc\",1234.5,0\n3,5\" disc,0.25,0.5\n0.5,,-7.125,1\n",
      "# Run 7, of 2024\n% more\n\n" + kClean + "# done\n",
      "Results for run 7,,\nRate,100,Hz\n,,\n" + kClean,
      "sep=,\n" + kClean,
      "```csv\n" + kClean + "```\n",
      "t,x,y\ns,mm,mm\n" + rows,
      "t,x,y\n0 s,\"$1,234.5\",-2 mm\n0.5 s,$0.25,3mm\n1 s,-$7.125,0.5 mm\n",
      "t;x;y\n0;1.234,5\u00A0\u20AC;-2%\n0,5;0,25 \u20AC;3%\n1;-7,125 \u20AC;0,5%\n",
      "\u200Bt\u00A0,x,y\n" + rows,
      "t,x,y\n(s),-,-\n" + rows,
      "When,Where,\nt,x,y\n" + rows,
      "# t,x,y\n" + rows,
      "# Made by a program\n# t x y\n" + rows,
      kClean + "Total,1227.625,1.5\n",
      kClean + "Source: our lab\nAll rights reserved, more or less\n",
      "t,x,y\n0,1234.5,-2\nt,x,y\n0.5,0.25,3\n1,-7.125,0.5\n",
      "\"t\" \"x\" \"y\"\n\"1\" 0 1234.5 -2\n\"2\" 0.5 0.25 3\n\"3\" 1 -7.125 0.5\n",
      "t,x,y\n1,-7.125,0.5\n0.5,0.25,3\n0,1234.5,-2\n",
      "t,x,y\n0.5,0.25,3\n1,-7.125,0.5\n0,1234.5,-2\n",
      "t x y\n0 1234.5 -2\n0.5 0.25 3\n1 -7.125 0.5\n1.5 0.3",
  };
  for (const std::string& form : forms) {
    SCOPED_TRACE(EscapeText(form));
    const TrackOptions options{.time = "T", .columns = {"X", "Y"}};
    ASSERT_EQ(GetErrorMessage(form, options), "accepted");
    const ReadResult result = ReadText(form, options);
    EXPECT_EQ(result.tracks, kCleanTracks);
    EXPECT_THAT(result.names, ElementsAre("x", "y"));
    EXPECT_EQ(result.summary.rows, 3);
  }
}

TEST(TextFiles, ColumnsWithoutNamesAreNumbered) {
  const ReadResult result = ReadText(kClean.substr(6), {.time = "1"});
  EXPECT_EQ(result.tracks, kCleanTracks);
  EXPECT_THAT(result.names, ElementsAre("x2", "x3"));
  EXPECT_EQ(ReadText("NaN,1\n2,3\n", kByStep).tracks, (Tracks{{{}, {kGap, 1, 2, 3}}}));
  EXPECT_EQ(ReadText(",0,1\n0,5,6\n1,7,8\n", {.step = 1, .columns = {"2", "3"}}).tracks,
            (Tracks{{{}, {5, 6, 7, 8}}}));
}

TEST(TextFiles, OneColumn) {
  const Tracks expected = {{{}, {1.5, -0.25, 3}}};
  for (const char* form : {"1.5\n-0.25\n3\n", "x\n1,5\n-0,25\n3\n", "1,5\n-0,25\n3\n",
                           "my x\n1.5\n\n-0.25\n3\n", "x\n(mm)\n1.5\n-0.25\n3\n"}) {
    EXPECT_EQ(ReadText(form, kByStep).tracks, expected) << form;
  }
  EXPECT_THAT(GetErrorMessage("x\nabout 1.5\n2\n3\n", kByStep), HasSubstr("line 2: 'about 1.5'"));
  EXPECT_THAT(GetErrorMessage("x\n\uFF11\n2\n3\n", kByStep), HasSubstr("line 2"));
  EXPECT_THAT(ReadText("x\n1\n\n2\n\n", kByStep).notices, HasSubstr("line 3"));
  EXPECT_THAT(ReadText("x\n(mm)\n1.5\n2\n", kByStep).names, ElementsAre("x"));
}

TEST(TextFiles, MissingValuesAreGapsAndAreCounted) {
  const ReadResult result =
      ReadText("t,x,y\n0,1,\n1,NA,2\n2,#N/A,nan\n,3,4\n4,5,6\n5,7\n", kByTime);
  EXPECT_EQ(result.tracks,
            (Tracks{{{0, 1, 2, 4, 5}, {1, kGap, kGap, 2, kGap, kGap, 5, 6, 7, kGap}}}));
  EXPECT_EQ(result.summary.rows, 6);
  EXPECT_EQ(result.summary.missing_value, 4);
  EXPECT_EQ(result.summary.missing_time, 1);
  // With only coordinates, a row of bare commas is a missing sample.
  EXPECT_EQ(ReadText("x,y\n1,2\n,\n3,4\n,\n", kByStep).tracks,
            (Tracks{{{}, {1, 2, kGap, kGap, 3, 4}}}));
}

TEST(TextFiles, SentinelValuesMustBeDeclared) {
  std::string text = "x\n-999\n";
  for (int i = 0; i < 30; ++i) text += fmt::format("{}\n", std::sin(i));
  EXPECT_THAT(GetErrorMessage(text, kByStep), HasSubstr("--missing=-999"));
  EXPECT_EQ(ReadText(text, {.step = 1, .format = {.missing = {"-999"}}}).tracks[0].values[0], kGap);
  EXPECT_EQ(ReadText(text, {.step = 1, .format = {.missing = {"NaN"}}}).tracks[0].values[0], -999);
}

TEST(TextFiles, DetectsSentinelValuesInAnyRow) {
  std::string waves = "x\n", walk = "x\n";
  for (int i = 0; i < 200'000; ++i) waves += fmt::format("{}\n", std::sin(i));
  EXPECT_THAT(GetErrorMessage(waves + "-99.99\n-99.99\n", kByStep),
              HasSubstr("line 200002: column 'x' holds -99.99"));
  const std::string row = "1,3,2,5,4,1,3,2,5,4,1,3,2,5,4\n";
  EXPECT_THAT(GetErrorMessage(row + row + "2,-999,1\n", {.step = 1, .wide = true}),
              HasSubstr("line 3"));
  for (int i = 0; i < 1000; ++i) walk += fmt::format("{}\n", -i + i % 3);
  EXPECT_EQ(GetErrorMessage(walk, {.step = 1, .columns = {"x"}}), "accepted");
}

TEST(TextFiles, ErrorsNameLineCauseAndOption) {
  const std::pair<std::string, const char*> cases[] = {
      {"t,x\n0,1\n1,about 2\n2,3\n3,4\n", "line 3: 'about 2' in column 'x' is not a number.$"},
      {"t,x\n0,1\n1,lost\n2,3\n", "line 3: 'lost' .* --missing lost"},
      {"t,x\n0,about 1\n1,2\n2,3\n3,4\n", "line 2: 'about 1'"},
      {"t,x\n0,1\n1,2\n2,3\nlunch break\n3,4\n", "line 5: 'lunch break'"},
      {"t,x,y\n0,(1.5),1\n1,(2.5),2\n2,3.5,1\n", "line 2: '.1.5.' in column 'x'"},
      {"t,x,y\n0,1.5-,1\n1,2.5-,2\n", "line 2: '1.5-'"},
      {"t,x\n0,1 mm\n1,2 cm\n2,3 mm\n3,4 mm\n", "line 3: '2 cm' .* not a number in 'mm'.$"},
      {"t,x\n0,1\n1,inf\n", "line 3: 'inf' .* not finite"},
      {"t,x\n0,1\n1,2,5\n2,3\n3,4\n", "line 3: it has 3 cells"},
      {"t x y\n0 1 2\n1 2\n2 3 4\n3 4 5\n", "line 3: it has 2 cells"},
      {"t,x\n0,5,1,5\n1,5,2,5\n", "line 1: it has 2 names, but the rows below have 4"},
      {"t;x\n0;1,234\n1;2,500\n", "line 2: .* --decimal"},
      {"t,x,n\n0,1,a\n1,2,\"b\n2,3,c\n", "line 3: a quote opens"},
      {"t,x\n01/02/2024,1\n02/02/2024,2\n", "line 2: .*'01/02/2024'.* --day-first"},
      {"t,x\n2024-02-28,1\n2024-02-29,2\n2024-02-30,2\n", "line 4: '2024-02-30'"},
      {"t,x\n1990Q1,1\n1990Q2,2\n", "line 2: '1990Q1' .* known format.* --dt"},
      {"t,x\n0,1\n1,2\n1,3\n2,4\n", "line 4: .* line 3.* --track.* --repeats"},
      {"tt,x\n0,1\n", "no column 't'. Did you mean 'tt'"},
      {"t,t,x\n0,5,1\n", "columns 1 and 2 both match"},
      {"t,x\n", "no rows of numbers"},
      {"", "is empty"},
      {std::string("t\0,\0x\0", 6), "--encoding"},
      {"PK\x03\x04...", "zip archive"},
      {CompressGzip(kClean).substr(0, 30), "truncated"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(GetErrorMessage(text, kByTime), ContainsRegex(message)) << EscapeText(text);
  }
  EXPECT_THAT(GetErrorMessage(kClean, {}), ContainsRegex("no time is given.* --dt.* --time t"));
  EXPECT_THAT(GetErrorMessage("# dt: 0.25\nx\n1\n", {}), HasSubstr("--dt 0.25"));
}

TEST(TextFilesDeathTest, ClientSuppliesTheOptionSyntax) {
  EXPECT_EQ(FormatOption("time", "it's (s)"), "--time 'it'\\''s (s)'");
  // The formatter is process-wide, so it is replaced in a child process.
  const auto print_message = [] {
    SetOptionFormatter([](std::string_view name, std::string_view value) {
      return fmt::format("{}={}", name, value);
    });
    std::fputs(GetErrorMessage(kClean, {}).c_str(), stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(print_message(), testing::ExitedWithCode(0), "dt=STEP .* time=t");
}

TEST(TextFiles, DatesCountInDays) {
  const std::pair<const char*, const char*> days[] = {
      {"2024-01-31", "2024-02-02"},
      {"2024/1/31", "2024/2/2"},
      {"1/31/2024", "2/2/2024"},
      {"31/01/2024", "02/02/2024"},
      {"31.01.2024", "2.2.2024"},
      {"31 01 2024 00:00", "02 02 2024 00:00"},
      {"2024-01-31 0000", "2024-02-02 0000"},
      {"31 Jan 2024", "2 February 2024"},
      {"31-JAN-24", "02-FEB-24"},
      {"1/31/24", "2/2/24"},
      {"31-01-24", "02-02-24"},
      {"20240131T000000", "20240202T000000Z"},
      {"Jan 31, 2024", "Feb 2, 2024"},
      {"2024-01-31T00:00:00Z", "2024-02-02T05:30:00+05:30"},
      {"2024-01-31", "2024-02-01 19:00:00,000-0500"},
      {"1/31/2024 12:00 AM", "2/2/2024 12:00:00 AM"}};
  for (const auto& [first, second] : days) {
    const ReadResult result = ReadText(fmt::format("t;x\n{};1\n{};2\n", first, second), kByTime);
    EXPECT_THAT(result.tracks[0].times, ElementsAre(19753, 19755)) << first;
    EXPECT_EQ(result.time_unit, "day");
  }
  EXPECT_THAT(ReadText("t x\n2024-01-31 06:00 1\n2024-01-31 18:00 2\n", kByTime).tracks[0].times,
              ElementsAre(19753.25, 19753.75));
  EXPECT_THAT(ReadText("t;at;x\n31.1.2024;6:00;1\n31.1.2024;18:00:00;2\n", kByTime).tracks[0].times,
              ElementsAre(19753.25, 19753.75));
  EXPECT_THAT(ReadText("t,x\n10:59:59.5,1\n11:00:00,2\n", kByTime).tracks[0].times,
              ElementsAre(39599.5, 39600));

  std::string compact = "t,x\n";
  for (int day = 15; day <= 31; ++day) compact += fmt::format("202401{},{}\n", day, day % 3);
  EXPECT_EQ(ReadText(compact + "20240201,1\n", kByTime).tracks[0].times.back(), 19754);
}

TEST(TextFiles, ParsesMonthsMeridiemAndDurations) {
  const auto times = [](const char* text) { return ReadText(text, kByTime).tracks[0].times; };
  EXPECT_THAT(times("t,x\nJan-70,1\nFeb-70,2\n"), ElementsAre(0, 31));
  EXPECT_THAT(times("t,x\n12:00:01 AM,1\n12:00:00 PM,2\n1:00:00 pm,1\n"),
              ElementsAre(1, 43200, 46800));
  EXPECT_THAT(times("t,x\n0 days 23:59:59.5,1\n1 days 00:00:00,2\n"), ElementsAre(86399.5, 86400));
}

TEST(TextFiles, TwoDigitYearMayComeFirst) {
  const TrackOptions explicit_order{.time = "t", .format = {.date_order = DateOrder::kYearFirst}};
  for (const char mark : {'/', '-', '.'}) {
    const auto text = fmt::format("t,x\n24{0}01{0}31,1\n24{0}02{0}01,3\n24{0}02{0}02,2\n", mark);
    EXPECT_THAT(GetErrorMessage(text, kByTime), ContainsRegex("line 2: .* --year-first"));
    EXPECT_THAT(GetErrorMessage(text, kByStep), HasSubstr("--year-first"));
    EXPECT_THAT(ReadText(text, explicit_order).tracks[0].times, ElementsAre(19753, 19754, 19755));
  }
  EXPECT_THAT(GetErrorMessage("t,x\n99/01/31,1\n99/02/01,3\n", kByTime), HasSubstr("--year-first"));
}

TEST(TextFiles, LateDateResolvesDateOrder) {
  std::string text = "t,x\n";
  for (int second = 0; second < 20000; ++second) {
    text += fmt::format("01/02/2024 {}:{}:{},1\n", second / 3600, second / 60 % 60, second % 60);
  }
  EXPECT_EQ(ReadText(text + "13/02/2024,2\n", kByTime).tracks[0].times[0], 19754);
  EXPECT_EQ(ReadText(text + "01/13/2024,2\n", kByTime).tracks[0].times[0], 19724);
  const TrackOptions explicit_order{.time = "t", .format = {.date_order = DateOrder::kDayFirst}};
  EXPECT_EQ(ReadText(text, explicit_order).tracks[0].times[0], 19754);
}

TEST(TextFiles, PlumedGivesNamesAndPeriods) {
  const std::string header = "#! FIELDS time phi d\n#! SET min_phi -pi\n#! SET max_phi pi\n";
  const ReadResult result =
      ReadText(header + " 0.0 3.1 1\n" + header + " 0.2 -3.1 2\n", {.time = "time"});
  EXPECT_THAT(result.names, ElementsAre("phi", "d"));
  EXPECT_THAT(result.periods, ElementsAre(2 * M_PI, 0));
  EXPECT_EQ(result.tracks, (Tracks{{{0, 0.2}, {3.1, 1, -3.1, 2}}}));
  EXPECT_THAT(GetErrorMessage(header + "0 1 2\n#! FIELDS time d phi\n1 2 3\n", {.time = "time"}),
              HasSubstr("line 5: the columns change"));
}

TEST(TextFiles, GromacsGivesNamesAndTheTimeUnit) {
  const ReadResult result = ReadText(
      "# gmx energy\n@    title \"Energies\"\n@    xaxis  label \"Time (ps)\"\n@TYPE xy\n"
      "@ s0 legend \"Potential\"\n@ s1 legend \"Kinetic En.\"\n  0.0  -5.5  2\n  0.2  -5.0  3\n&\n",
      {.time = "time"});
  EXPECT_THAT(result.names, ElementsAre("Potential", "Kinetic En."));
  EXPECT_EQ(result.time_unit, "ps");
  EXPECT_EQ(result.tracks, (Tracks{{{0, 0.2}, {-5.5, 2, -5, 3}}}));
}

TEST(TextFiles, TrackMateHasFourHeaderRows) {
  const std::string text =
      "LABEL,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME,COLOR\n"
      "Label,Track ID,Quality,X,Y,Z,T,Frame,Manual color\n"
      "Label,Track ID,Quality,X,Y,Z,T,Frame,Spot color\n"
      ",,(quality),(micron),(micron),(micron),(sec),,\n"
      "ID3,0,1.1,3,4,0.0,0.5,1,\nID1,0,1.2,1,2,0.0,0,0,\nID5,,1,9,9,0.0,0,0,\n"
      "ID4,1,1.5,5,6,0.0,0.5,1,\n";
  const ReadResult result = ReadText(text, {.time = "POSITION_T"});
  EXPECT_THAT(result.names, ElementsAre("POSITION_X", "POSITION_Y"));
  EXPECT_EQ(result.tracks, (Tracks{{{0, 0.5}, {1, 2, 3, 4}}, {{0.5}, {5, 6}}}));
  EXPECT_EQ(result.time_unit, "sec");
  EXPECT_EQ(result.summary.missing_track, 1);
  EXPECT_EQ(ReadText(text, {.time = "T", .track = "track id", .columns = {"x", "y"}}).tracks,
            result.tracks);
}

TEST(TextFiles, TrackpyWritesTheFrameTwice) {
  const std::string text =
      "frame,y,x,mass,ecc,frame,particle\n0,1,2,9,.1,0,0\n0,5,6,8,.2,0,1\n1,3,4,7,.1,1,0\n";
  const ReadResult result = ReadText(text, {.time = "frame", .time_scale = 0.5});
  EXPECT_THAT(result.names, ElementsAre("x", "y"));
  EXPECT_EQ(result.tracks, (Tracks{{{0, 0.5}, {2, 1, 4, 3}}, {{0}, {6, 5}}}));
}

TEST(TextFiles, EscapesControlCharactersInNames) {
  const std::string text = "\"a\x1B[2J\",\xB5m,\u00B5s\n1,2,3\n";
  EXPECT_THAT(ReadText(text, kByStep).names, ElementsAre("a\\x1B[2J", "\\xB5m", "\u00B5s"));
  EXPECT_THAT(ReadText("\xB5x\n1\n", {.step = 1, .format = {.encoding = "latin1"}}).names,
              ElementsAre("\u00B5x"));
  EXPECT_EQ(FormatCsvText("=cmd()"), "'=cmd()");
  EXPECT_EQ(FormatCsvText("a,\"b\""), "\"a,\"\"b\"\"\"");
}

Numbers ParsePoints(const std::string& text, const Names& names) {
  Numbers values;
  ReadPoints(Input::FromBytes("file", text), names, [&](RowsView points, double) {
    values.insert(values.end(), points.data(), points.data() + points.size());
  });
  return values;
}

TEST(TextFiles, PointsAreFoundByNameOrElseByPosition) {
  EXPECT_THAT(ParsePoints("note,Y,X\na,1,2\n", {"x", "y"}), ElementsAre(2, 1));
  EXPECT_THAT(ParsePoints("0,1,2\n", {"x", "y", "z"}), ElementsAre(0, 1, 2));
  EXPECT_THAT(ParsePoints("0 1\n", {"x", "y"}), ElementsAre(0, 1));
  EXPECT_THROW(ParsePoints("a,b\n1,2\n", {"x1", "x2"}), Error);
  EXPECT_THROW(ParsePoints("1,2,3\n", {"x", "y"}), Error);
}

TEST(TextFiles, CsvRoundTripIsExact) {
  std::mt19937_64 random(1);
  Rows rows(100'000, 3);
  for (double& x : rows.reshaped()) {
    x = std::ldexp(std::normal_distribution()(random), static_cast<int>(random() % 1800) - 900);
  }
  char* bytes = nullptr;
  std::size_t size = 0;
  std::FILE* file = open_memstream(&bytes, &size);
  const Names names = {"=a", "b, \"c\"", "d"};
  CsvWriter writer(file, names);
  writer.Write(rows);
  writer.Finish();
  std::fclose(file);
  EXPECT_TRUE(ParsePoints({bytes, size}, names) == Numbers(rows.data(), rows.data() + rows.size()));
  std::free(bytes);
}

TEST(TextFiles, LinesAreCountedAcrossChunksAndQuotedLineFeeds) {
  std::string text = "t,note,x\r\n";
  for (int i = 0; i < 150'000; ++i)
    text += fmt::format("{},\"a,\r\nb\",{}\r\n", i, i % 7 * (i % 5));
  EXPECT_EQ(ReadText(CompressGzip(text), kByTime).summary.rows, 150'000);
  EXPECT_THAT(GetErrorMessage(text + "150000,c,oops\r\n", kByTime),
              HasSubstr("line 300002: 'oops'"));
}

TEST(TextFiles, CorruptFilesAreReadOrRejected) {
  const std::string seeds[] = {kClean,
                               "#! FIELDS t x\n 0 1\n 1 2\n",
                               EncodeUtf16(kClean),
                               CompressGzip(kClean),
                               "@ x\n0 1\n1 2\n&\n0 3\n1 4\n",
                               "# t p\n 0 ( 1 , 2 )\n 1 ( 2 , 3 )\n",
                               "year,month,day,t,x\n1970,1,1,1,$1.5\n1970,1,1,2,$2.5\n",
                               "a,b,b\nt,x,x\n0,1,2\nend\nt,x,x\n0,3,4\n",
                               "TRACK_ID,POSITION_X,t\n0,1,0\n0,2,1\n0,3,1\n0,4,2\n0,5,2\n",
                               "t;track;x\n(s);;m\n1/2/2024 10:00;\"a\";1,5\n13/2/2024;b;2\n"};
  const std::string letters = ",;\t \"\n\r#-.:/0e";
  std::mt19937 random(2);
  int accepted = 0;
  for (int i = 0; i < 8000; ++i) {
    std::string text = seeds[i % std::size(seeds)];
    for (int edits = 1 + random() % 4; edits > 0 && !text.empty(); --edits) {
      text.replace(random() % text.size(), random() % 3, random() % 3,
                   letters[random() % letters.size()]);
    }
    const TrackOptions options[] = {kByTime, kByStep, {.step = 1, .backward = true, .wide = true}};
    accepted += GetErrorMessage(text, options[i % 3]) == "accepted";
  }
  EXPECT_GT(accepted, 800);
  EXPECT_LT(accepted, 7200);
}

}  // namespace
}  // namespace driftfield::tables
