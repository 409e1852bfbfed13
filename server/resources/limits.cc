#include "server/resources/limits.h"

#include <array>
#include <cctype>

#include "core/errors.h"

namespace driftfield::server {

std::string GetVariableName(std::string_view flag) {
  std::string name = "DRIFT_";
  for (char c : flag.substr(2)) name += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return name;
}

std::string DescribeSetting(std::string_view flag) {
  return fmt::format("driftd {}, or {}", flag, GetVariableName(flag));
}

void CheckLimit(std::int64_t amount, std::int64_t limit, std::string_view what,
                std::string_view flag) {
  if (amount <= limit) return;
  throw LimitExceeded("too many {}: {}, and the limit is {} ({})", what, amount, limit,
                      DescribeSetting(flag));
}

std::string FormatBytes(std::int64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits[unit]);
}

}  // namespace driftfield::server
