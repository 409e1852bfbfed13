// Errors, and formatting and escaping of text for messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace driftfield::tables {

// Throws an Error of kInvalidArgument.
[[noreturn]] void ThrowInvalidArgument(const std::string& message);

// Throws an Error of kLimitExceeded.
[[noreturn]] void ThrowLimitExceeded(const std::string& message);

// Valid UTF-8 that is safe for a terminal: control characters and invalid bytes become \xNN.
std::string EscapeText(std::string_view text);

// Escaped, truncated and in single quotes.
std::string QuoteText(std::string_view text);

// Escaped, as a Python string literal.
std::string FormatPythonString(std::string_view text);

// "1,200".
std::string FormatInteger(std::int64_t count);

// "1 row", "1,200 rows".
std::string FormatCount(std::int64_t count, std::string_view noun);

// "a, b, c", or the first `max_count` of them and "and 7 more".
std::string FormatList(std::span<const std::string> names, std::size_t max_count = 12);

// " Did you mean 'x'?" if one of `names` is within a small edit distance of `query`. Otherwise
// empty.
std::string FormatSuggestion(std::string_view query, std::span<const std::string> names);

// An option as the client's users type it. `name` is the command's flag in snake case, such as
// "keep_order". `value` is escaped but not quoted, and is empty for a switch or if only the name is
// meant. By default the result is a flag: --keep-order, --time 'Time (s)', --missing=-999.
std::string FormatOption(std::string_view name, std::string_view value = {});

// Replaces that default for the whole process. Call it before any table is read.
using OptionFormatter = std::string (*)(std::string_view name, std::string_view value);
void SetOptionFormatter(OptionFormatter formatter);

// Whether `text` is one of the space-separated `words`.
bool IsOneOf(std::string_view text, std::string_view words);

}  // namespace driftfield::tables
