#include "client/tables/plain_number.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>
#include <string>

#ifdef __x86_64__
namespace driftfield::tables {
namespace {

// Returns whether ScanPlainNumber accepted `text`. If so, it must agree with strtod.
bool CheckAgainstStrtod(std::string text) {
  text.resize(text.size() + kPlainNumberLookahead, '\n');
  double value = 0;
  const char* end = ScanPlainNumber(text.c_str(), '.', value);
  if (end == nullptr) return false;
  char* expected_end = nullptr;
  const double expected = std::strtod(text.c_str(), &expected_end);
  EXPECT_EQ(std::bit_cast<std::uint64_t>(value), std::bit_cast<std::uint64_t>(expected)) << text;
  EXPECT_EQ(end - text.c_str(), expected_end - text.c_str()) << text;
  return true;
}

TEST(PlainNumber, ParsesPrintedDoublesExactly) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int i = 0; i < 20'000; ++i) {
    const double value = 100 * uniform(random);
    ASSERT_TRUE(CheckAgainstStrtod(fmt::format("{:.{}f},7", value, i % 17)));
    CheckAgainstStrtod(fmt::format("{},7", value));
    CheckAgainstStrtod(fmt::format("{:.{}e}", value * std::pow(10, 110 * uniform(random)), i % 22));
  }
  for (const char* text : {"0", "-0.0", "1.", "1234567.123456789012", "1.5E-07", "9.99e+99"})
    EXPECT_TRUE(CheckAgainstStrtod(text)) << text;
}

TEST(PlainNumber, AgreesWithStrtodOnRandomText) {
  constexpr std::string_view kCharacters = "01234567890123456789012345678900000..-+eE,/: \xff\xb5";
  std::mt19937_64 random(2);
  int accepted_count = 0;
  for (int i = 0; i < 100'000; ++i) {
    std::string text(random() % 40, ' ');
    for (char& character : text) character = kCharacters[random() % kCharacters.size()];
    accepted_count += CheckAgainstStrtod(text);
  }
  EXPECT_GT(accepted_count, 30'000);
}

}  // namespace
}  // namespace driftfield::tables
#endif
