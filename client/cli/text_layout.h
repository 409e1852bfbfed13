// Lays out text for a terminal. It escapes the control characters of what it is given.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace driftfield::cli {

std::size_t CountCodePoints(std::string_view text);

// Joins `parts` with spaces into lines of 100 characters. Lines after the first use `next_indent`.
std::string WrapWords(const std::vector<std::string>& parts, std::size_t indent,
                      std::size_t next_indent);

std::string FormatParagraph(const std::string& text, std::size_t indent = 0);

std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

// Rounds `error` to two significant digits, and `value` to the same decimal position.
std::string FormatWithError(double value, double error);

}  // namespace driftfield::cli
