#include "client/cli/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "client/tables/cells.h"
#include "client/tables/header.h"
#include "client/tables/text.h"

namespace driftfield::cli {

using tables::QuoteText;
using tables::ThrowInvalidArgument;

std::vector<std::string> SplitList(std::string_view text) {
  std::vector<std::string> parts(1);
  bool in_quotes = false;
  for (const char c : text) {
    if (c == '"') {
      in_quotes = !in_quotes;
    } else if (c == ',' && !in_quotes) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  for (std::string& part : parts) part = std::string(tables::Trim(part));
  return parts;
}

std::pair<std::string, std::string> SplitAssignment(std::string_view flag,
                                                    std::string_view expected_form,
                                                    const std::string& text) {
  const std::size_t equals_index = text.rfind('=');
  if (equals_index == text.npos) {
    ThrowInvalidArgument(fmt::format("{} takes {}, not {}", flag, expected_form, QuoteText(text)));
  }
  return {text.substr(0, equals_index), text.substr(equals_index + 1)};
}

double ParseReal(std::string_view flag, std::string_view text) {
  const auto value = tables::ParseQuantity(text);
  if (!value) {
    ThrowInvalidArgument(fmt::format("{}: {} is not a finite number", flag, QuoteText(text)));
  }
  return *value;
}

double ParsePositive(std::string_view flag, std::string_view text) {
  const double value = ParseReal(flag, text);
  if (value <= 0) {
    ThrowInvalidArgument(fmt::format("{} must be positive, and it is {}", flag, value));
  }
  return value;
}

std::vector<double> ParseReals(std::string_view flag, std::string_view text) {
  std::vector<double> values;
  for (const std::string& part : SplitList(text)) values.push_back(ParseReal(flag, part));
  return values;
}

std::uint64_t ParseUnsigned(std::string_view flag, std::string_view text, std::uint64_t max_value) {
  std::uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || value > max_value) {
    ThrowInvalidArgument(
        fmt::format("{}: {} is not an integer from 0 to {}", flag, QuoteText(text), max_value));
  }
  return value;
}

std::vector<std::string> GetCoordinateNames(const System& system) {
  std::vector<std::string> names;
  for (const Coordinate& coordinate : system.coordinates) names.push_back(coordinate.name);
  return names;
}

void AppendPrefixedNames(std::string_view prefix, const System& system,
                         std::vector<std::string>& names) {
  for (const Coordinate& coordinate : system.coordinates) {
    names.push_back(fmt::format("{}{}", prefix, coordinate.name));
  }
}

std::string FormatVelocityAdvice(const Description& model) {
  if (model.order != 2) return {};
  const std::vector<std::string> names = GetCoordinateNames(model.system);
  return fmt::format(
      " The model is of second order, so a state includes the velocities ({}). For a drift of the "
      "positions alone, refit with --order 1 --noise-model white.",
      tables::FormatList(std::span(names).subspan(names.size() / 2)));
}

std::vector<std::string> MakeCsvHeader(const std::vector<std::string>& before, const System& system,
                                       const std::vector<std::string>& after) {
  const std::vector<std::string> coordinates = GetCoordinateNames(system);
  std::set<std::string> used_names(coordinates.begin(), coordinates.end());
  std::vector<std::string> header;
  const auto add = [&](std::string name) {
    while (!used_names.insert(name).second) name += '_';
    header.push_back(std::move(name));
  };
  std::ranges::for_each(before, add);
  header.insert(header.end(), coordinates.begin(), coordinates.end());
  std::ranges::for_each(after, add);
  return header;
}

int FindCoordinate(std::string_view flag, std::string_view name, const System& system) {
  return FindName(flag, "coordinate", name, GetCoordinateNames(system));
}

int FindName(std::string_view flag, std::string_view noun, std::string_view name,
             const std::vector<std::string>& names) {
  name = tables::Trim(name);
  std::vector<int> matches;
  for (int i = 0; i < std::ssize(names); ++i) {
    if (names[i] == name) return i;
    if (tables::ToLower(tables::StripUnit(names[i])) == tables::ToLower(tables::StripUnit(name))) {
      matches.push_back(i);
    }
  }
  if (matches.size() == 1) return matches[0];
  ThrowInvalidArgument(fmt::format("{}: there is no {} {}.{} The {}s are {}.", flag, noun,
                                   QuoteText(name), tables::FormatSuggestion(name, names), noun,
                                   tables::FormatList(names)));
}

}  // namespace driftfield::cli
