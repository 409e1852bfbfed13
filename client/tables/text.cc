#include "client/tables/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <clocale>
#include <cwchar>

#include "core/edit_distance.h"
#include "driftfield/types.h"

namespace driftfield::tables {
namespace {

bool IsControlCharacter(wchar_t c) {
  const bool direction = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || direction || c > 0x10FFFF;
}

std::string FormatFlag(std::string_view name, std::string_view value) {
  const std::string flag = "--" + absl::StrReplaceAll(std::string(name), {{"_", "-"}});
  if (value.empty()) return flag;
  const char separator = value.starts_with('-') ? '=' : ' ';
  const auto is_shell_safe = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_.,/+-").find(c) != std::string_view::npos;
  };
  if (std::all_of(value.begin(), value.end(), is_shell_safe)) {
    return fmt::format("{}{}{}", flag, separator, value);
  }
  return fmt::format("{}{}'{}'", flag, separator,
                     absl::StrReplaceAll(std::string(value), {{"'", "'\\''"}}));
}

std::atomic<OptionFormatter> option_formatter = FormatFlag;

}  // namespace

void ThrowInvalidArgument(const std::string& message) {
  throw Error(ErrorCode::kInvalidArgument, message);
}

void ThrowLimitExceeded(const std::string& message) {
  throw Error(ErrorCode::kLimitExceeded, message);
}

std::string EscapeText(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), absl::ascii_isprint)) return std::string(text);
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::string result;
  const locale_t previous = uselocale(utf8);
  while (!text.empty()) {
    wchar_t c = 0;
    std::mbstate_t state{};
    std::size_t size = std::mbrtowc(&c, text.data(), text.size(), &state);
    if (size > text.size() || IsControlCharacter(c)) {
      size = 1;
      result += fmt::format("\\x{:02X}", static_cast<unsigned char>(text[0]));
    } else {
      result += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  uselocale(previous);
  return result;
}

std::string QuoteText(std::string_view text) {
  constexpr std::size_t kMaxLength = 60;
  return fmt::format("'{}{}'", EscapeText(text.substr(0, kMaxLength)),
                     text.size() > kMaxLength ? "..." : "");
}

std::string FormatPythonString(std::string_view text) {
  const std::string literal =
      absl::StrReplaceAll(std::string(text), {{"\\", "\\\\"}, {"\"", "\\\""}});
  return '"' + EscapeText(literal) + '"';
}

std::string FormatInteger(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto position = std::ssize(digits) - 3; position > 0; position -= 3)
    digits.insert(digits.begin() + position, ',');
  return digits;
}

std::string FormatCount(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatInteger(count), noun, count == 1 ? "" : "s");
}

std::string FormatList(std::span<const std::string> names, std::size_t max_count) {
  const auto shown = names.first(std::min(max_count, names.size()));
  std::string result = EscapeText(absl::StrJoin(shown, ", "));
  if (names.size() > max_count) result += fmt::format(" and {} more", names.size() - max_count);
  return result;
}

std::string FormatSuggestion(std::string_view query, std::span<const std::string> names) {
  constexpr std::size_t kMaxLength = 100;
  const auto nearest = query.size() <= kMaxLength ? FindClosestName(query, names) : std::nullopt;
  return nearest ? fmt::format(" Did you mean {}?", QuoteText(*nearest)) : "";
}

std::string FormatOption(std::string_view name, std::string_view value) {
  constexpr std::size_t kMaxLength = 200;
  return option_formatter.load()(name, EscapeText(value.substr(0, kMaxLength)));
}

void SetOptionFormatter(OptionFormatter formatter) { option_formatter = formatter; }

bool IsOneOf(std::string_view text, std::string_view words) {
  while (!words.empty()) {
    const std::size_t size = std::min(words.find(' '), words.size());
    if (words.substr(0, size) == text) return true;
    words.remove_prefix(std::min(size + 1, words.size()));
  }
  return false;
}

}  // namespace driftfield::tables
