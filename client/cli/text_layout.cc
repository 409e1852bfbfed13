#include "client/cli/text_layout.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/tables/text.h"

namespace driftfield::cli {

constexpr std::size_t kLineWidth = 100;

std::size_t CountCodePoints(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

std::string WrapWords(const std::vector<std::string>& parts, std::size_t indent,
                      std::size_t next_indent) {
  std::string text, line(indent, ' ');
  bool is_first_word = true;
  for (const std::string& raw : parts) {
    const std::string part = tables::EscapeText(raw);
    if (!is_first_word && CountCodePoints(line) + 1 + CountCodePoints(part) > kLineWidth) {
      text += line + '\n';
      line.assign(next_indent, ' ');
    } else if (!is_first_word) {
      line += ' ';
    }
    line += part;
    is_first_word = false;
  }
  return text + line + '\n';
}

std::string FormatParagraph(const std::string& text, std::size_t indent) {
  return WrapWords(absl::StrSplit(text, ' '), indent, indent + 2);
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], CountCodePoints(tables::EscapeText(row[i])));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = tables::EscapeText(row[i]);
      text += "  " + cell +
              std::string(i + 1 < row.size() ? widths[i] - CountCodePoints(cell) : 0, ' ');
    }
    text += '\n';
  }
  return text;
}

std::string FormatWithError(double value, double error) {
  if (!(error > 0) || !std::isfinite(error)) return fmt::format("{:.5g}", value);
  const int last_digit_exponent = static_cast<int>(std::floor(std::log10(error))) - 1;
  const int first_digit_exponent =
      static_cast<int>(std::floor(std::log10(std::max(std::abs(value), error))));
  if (last_digit_exponent > 0 || first_digit_exponent < -3 || last_digit_exponent < -9) {
    return fmt::format("({:.{}e} \u00B1 {:.1e})", value,
                       std::clamp(first_digit_exponent - last_digit_exponent, 1, 9), error);
  }
  return fmt::format("({:.{}f} \u00B1 {:.{}f})", value, -last_digit_exponent, error,
                     -last_digit_exponent);
}

}  // namespace driftfield::cli
