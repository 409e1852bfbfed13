// Parses the values of flags. Invalid text throws an Error whose message names `flag`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "driftfield/description.h"

namespace driftfield::cli {

// Splits at commas outside double quotes.
std::vector<std::string> SplitList(std::string_view text);

// Splits NAME=VALUE at its last `=`. `expected_form` describes it in the error message.
std::pair<std::string, std::string> SplitAssignment(std::string_view flag,
                                                    std::string_view expected_form,
                                                    const std::string& text);

// Parses a finite number, which may be a fraction or a multiple of pi.
double ParseReal(std::string_view flag, std::string_view text);
double ParsePositive(std::string_view flag, std::string_view text);
std::vector<double> ParseReals(std::string_view flag, std::string_view text);

std::uint64_t ParseUnsigned(std::string_view flag, std::string_view text, std::uint64_t max_value);

std::vector<std::string> GetCoordinateNames(const System& system);

// Appends `prefix` and the name of each coordinate to `names`.
void AppendPrefixedNames(std::string_view prefix, const System& system,
                         std::vector<std::string>& names);

// Ends the message about a state that lacks coordinates. Empty for a first-order model.
std::string FormatVelocityAdvice(const Description& model);

// Returns `before`, the coordinate names and `after`. A name in `before` or `after` that duplicates
// another gets a `_` suffix.
std::vector<std::string> MakeCsvHeader(const std::vector<std::string>& before, const System& system,
                                       const std::vector<std::string>& after);

// Returns the index of the coordinate `name`, ignoring letter case and a unit suffix.
int FindCoordinate(std::string_view flag, std::string_view name, const System& system);

// The same among any `names`, each of which is a `noun`.
int FindName(std::string_view flag, std::string_view noun, std::string_view name,
             const std::vector<std::string>& names);

}  // namespace driftfield::cli
