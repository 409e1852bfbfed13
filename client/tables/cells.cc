#include "client/tables/cells.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <span>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr std::string_view kDigits = "0123456789";

struct DateFormat {
  const char* format;
  DateOrder order = DateOrder::kUnknown;  // kUnknown: the format is unambiguous.
};

constexpr auto kDay = DateOrder::kDayFirst;
constexpr auto kMonth = DateOrder::kMonthFirst;
constexpr auto kYear = DateOrder::kYearFirst;

// %E4Y takes exactly four digits. A space matches any number of spaces.
constexpr DateFormat kDateFormats[] = {{"%E4Y-%m-%d"},
                                       {"%E4Y/%m/%d"},
                                       {"%E4Y.%m.%d"},
                                       {"%d.%m.%E4Y"},
                                       {"%m/%d/%E4Y", kMonth},
                                       {"%d/%m/%E4Y", kDay},
                                       {"%d-%m-%E4Y", kDay},
                                       {"%m-%d-%E4Y", kMonth},
                                       {"%m/%d/%y", kMonth},
                                       {"%d/%m/%y", kDay},
                                       {"%m-%d-%y", kMonth},
                                       {"%d-%m-%y", kDay},
                                       {"%y/%m/%d", kYear},
                                       {"%y-%m-%d", kYear},
                                       {"%y.%m.%d", kYear},
                                       {"%d.%m.%y"},
                                       {"%d %b %E4Y"},
                                       {"%d %m %E4Y", kDay},
                                       {"%m %d %E4Y", kMonth},
                                       {"%E4Y %m %d"},
                                       {"%d-%b-%E4Y"},
                                       {"%d-%b-%y"},
                                       {"%d %b %y"},
                                       {"%b %d, %E4Y"},
                                       {"%b %d %E4Y"},
                                       {"%E4Y-%b-%d"},
                                       {"%a, %d %b %E4Y"},
                                       {"%a, %b %d, %E4Y"},
                                       {"%E4Y-%m"},
                                       {"%E4Y/%m"},
                                       {"%m/%E4Y"},
                                       {"%b %E4Y"},
                                       {"%b-%E4Y"},
                                       {"%b-%y"},
                                       {"%E4Y%m%dT%H%M%E*S"},
                                       {"%E4Y%m%dT%H%M%E*S%Ez"}};
constexpr const char* kTimeFormats[] = {
    " %H:%M:%E*S",    "T%H:%M:%E*S", "T%H:%M:%E*S %Ez", " %H:%M:%E*S %Ez", " %H:%M",
    "T%H:%M",         "T%H:%M %Ez",  " %H:%M %Ez",      " %H:%M:%E*S UTC", " %H:%M:%E*S GMT",
    " %I:%M:%E*S %p", " %I:%M %p",   ", %H:%M:%E*S",    ", %I:%M:%E*S %p"};

constexpr const char* kCompactTimeFormats[] = {"", " %H%M", " %H%M%S"};

std::optional<double> ParsePlainNumber(std::string_view text, char decimal) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = fast_float::from_chars_advanced(
      text.data(), end, value, fast_float::parse_options(fast_float::general, decimal));
  if (result.ec != std::errc() || result.ptr != end || std::isnan(value)) return std::nullopt;
  return value;
}

// Removes the separators from "12,345,678", but only between groups of three digits.
void RemoveThousandsSeparators(std::string& text, char decimal) {
  const std::size_t first = text.starts_with('-') ? 1 : 0;
  std::size_t position = text.find_first_not_of(kDigits, first);
  if (position == std::string::npos || position == first || position > first + 3 ||
      text[first] == '0')
    return;
  const char separator = text[position];
  if (separator == decimal || std::string_view(",.' ").find(separator) == std::string_view::npos)
    return;
  while (position < text.size() && text[position] == separator &&
         std::min(text.find_first_not_of(kDigits, position + 1), text.size()) == position + 4) {
    text.erase(position, 1);
    position += 3;
  }
}

// Such as "(1.5)", "1.5-" or full-width digits. Its column is numeric, so the cell must be
// rejected, and not excluded as text.
bool IsDecoratedNumber(std::string_view cell) {
  const bool full_width =
      cell.starts_with("\xEF\xBC") && cell.size() > 2 && cell[2] >= '\x90' && cell[2] <= '\x99';
  const auto is_decoration = [](char c) {
    return !absl::ascii_isalnum(c) && !std::strchr(",;|\"", c);
  };
  while (!cell.empty() && is_decoration(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && is_decoration(cell.back())) cell.remove_suffix(1);
  return full_width || (cell.find_first_of(".,") != cell.npos &&
                        (ParseNumber(cell, '.') || ParseNumber(cell, ',')));
}

// "13:05:01.5", in units of its last part.
std::optional<double> ParseSexagesimal(std::string_view text) {
  if (text.find_first_not_of("0123456789:.") != text.npos) return std::nullopt;
  double total = 0;
  const auto colons = std::count(text.begin(), text.end(), ':');
  for (int part = 0; part <= colons; ++part) {
    const std::size_t size = std::min(text.find(':'), text.size());
    const auto value = ParsePlainNumber(text.substr(0, size), '.');
    if (!value || (part > 0 && *value >= 61)) return std::nullopt;
    total = 60 * total + *value;
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return total;
}

bool MayBeDate(std::string_view cell) {
  if (cell.size() < 6 || cell.size() > 48) return false;
  return absl::ascii_isdigit(cell[0]) ||
         IsOneOf(ToLower(cell.substr(0, 3)),
                 "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun");
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

std::string ToLower(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

std::string NormalizeSpaces(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), absl::ascii_isprint)) return std::string(Trim(text));
  return std::string(Trim(absl::StrReplaceAll(std::string(text), {{"\t", " "},
                                                                  {"\r\n", " "},
                                                                  {"\n", " "},
                                                                  {{"\0", 1}, ""},
                                                                  {"\u00A0", " "},
                                                                  {"\u202F", " "},
                                                                  {"\u2009", " "},
                                                                  {"\u3000", " "},
                                                                  {"\u200B", ""},
                                                                  {"\uFEFF", ""}})));
}

bool IsMissing(std::string_view cell) {
  // Not in any letter case: Na is sodium.
  return cell.empty() ||
         IsOneOf(cell,
                 "NaN nan NAN Nan -nan -NaN +nan nan(ind) -nan(ind) NA na N/A n/a N.A. n.a. <NA> "
                 "NaT null NULL Null None none missing - -- --- \u2013 \u2014 . ? \\N #N/A #NV "
                 "#DIV/0! #VALUE! #NUM! #REF! #NAME? #NULL!");
}

std::optional<double> ParseNumber(std::string_view cell, char decimal) {
  if (cell.ends_with(',')) return std::nullopt;
  if (const auto value = ParsePlainNumber(cell, decimal)) return value;
  if (cell.empty() || cell.size() > 100 || absl::ascii_isalpha(cell[0])) return std::nullopt;
  std::string text = absl::StrReplaceAll(
      NormalizeSpaces(cell),
      {{"\u2212", "-"}, {"\u2019", "'"}, {"D+", "e+"}, {"D-", "e-"}, {"d+", "e+"}, {"d-", "e-"}});

  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  RemoveThousandsSeparators(text, decimal);
  return ParsePlainNumber(text, decimal);
}

std::optional<AffixedNumber> SplitAffix(std::string_view cell) {
  constexpr std::size_t kMaxUnitLength = 12;
  const std::size_t first = cell.find_first_of(kDigits), end = cell.find_last_of(kDigits) + 1;
  if (first == cell.npos || (end == cell.size() && first <= (cell[0] == '-' ? 1 : 0)))
    return std::nullopt;
  AffixedNumber result;
  if (end < cell.size()) {
    result = {std::string(cell.substr(0, end)), NormalizeSpaces(cell.substr(end))};
    const char letter = result.affix[0];
    const bool is_unit = absl::ascii_isalpha(letter) || !absl::ascii_isascii(letter) ||
                         letter == '%' || letter == '$';
    if (!is_unit || result.affix.size() > kMaxUnitLength) return std::nullopt;
  } else {
    std::string prefix = NormalizeSpaces(cell.substr(0, first));
    const bool is_negative = std::erase(prefix, '-') == 1;
    result = {(is_negative ? "-" : "") + std::string(cell.substr(first)),
              std::string(Trim(prefix))};
    if (!IsOneOf(result.affix, "$ US$ A$ C$ R$ \u20AC \u00A3 \u00A5 \u20B9 \u20A9 USD EUR GBP CHF"))
      return std::nullopt;
  }
  if (!ParseNumber(result.number, '.') && !ParseNumber(result.number, ',')) return std::nullopt;
  return result;
}

std::string StripAffix(std::string_view cell) {
  const auto affixed = SplitAffix(cell);
  return affixed ? affixed->number : std::string(cell);
}

std::optional<double> ParseQuantity(std::string_view text) {
  text = Trim(text);
  double factor = 1;
  if (const std::size_t slash = text.find('/'); slash != std::string_view::npos) {
    factor /= ParsePlainNumber(text.substr(slash + 1), '.').value_or(0);
    text = text.substr(0, slash);
  }
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text.ends_with("pi")) {
    factor *= std::numbers::pi;
    text.remove_suffix(text.ends_with("*pi") ? 3 : 2);
    if (text.empty() || text == "-") text = text.empty() ? "1" : "-1";
  }
  const auto value = ParsePlainNumber(text, '.');
  if (!value || !std::isfinite(*value * factor)) return std::nullopt;
  return *value * factor;
}

std::optional<double> ParseTimeOfDay(std::string_view cell) {
  const auto colons = std::count(cell.begin(), cell.end(), ':');
  if (colons < 1 || colons > 2) return std::nullopt;
  const double hour = colons == 2 ? 3600 : 60;
  constexpr std::string_view kDays = " days ";
  if (const std::size_t position = cell.find(kDays); position != cell.npos) {
    const auto days = ParsePlainNumber(cell.substr(0, position), '.');
    const auto rest = ParseSexagesimal(cell.substr(position + kDays.size()));
    return days && rest ? std::optional(*days * 24 * hour + *rest) : std::nullopt;
  }
  const std::string meridiem =
      ToLower(cell.substr(cell.size() - std::min<std::size_t>(cell.size(), 2)));
  if (meridiem != "am" && meridiem != "pm") return ParseSexagesimal(cell);
  const auto time = ParseSexagesimal(Trim(cell.substr(0, cell.size() - 2)));
  if (!time || *time >= 13 * hour) return std::nullopt;
  return std::fmod(*time, 12 * hour) + (meridiem == "pm" ? 12 * hour : 0);
}

std::optional<double> DateParser::ParseAs(const std::string& format, std::string_view cell) const {
  absl::Time time;
  if (!absl::ParseTime(format, {cell.data(), cell.size()}, &time, nullptr)) return std::nullopt;
  return absl::ToDoubleSeconds(time - absl::UnixEpoch()) / 86400;
}

std::optional<double> DateParser::Parse(std::string_view cell) {
  if (!MayBeDate(cell)) return std::nullopt;
  if (digits_ > 0) {
    if (std::ssize(cell) != digits_) return std::nullopt;
    return ParseAs(std::string("%E4Y%m%d%H%M%S").substr(0, digits_), cell);
  }
  std::string with_point;  // ISO 8601 allows a comma before the fraction of a second.
  if (const std::size_t comma = cell.rfind(':') + 3;
      comma > 2 && comma < cell.size() && cell[comma] == ',') {
    with_point = cell;
    with_point[comma] = '.';
    cell = with_point;
  }
  if (!format_.empty()) {
    if (const auto days = ParseAs(format_, cell)) return days;
  }
  const auto time_formats = cell.find(':') != cell.npos ? std::span<const char* const>(kTimeFormats)
                                                        : kCompactTimeFormats;
  for (const DateFormat& date : kDateFormats) {
    if (date.order != DateOrder::kUnknown && order_ != DateOrder::kUnknown &&
        date.order != order_) {
      continue;
    }
    for (const char* time : time_formats) {
      const std::string format = std::string(date.format) + time;
      if (const auto days = ParseAs(format, cell)) {
        format_ = format;
        return days;
      }
    }
  }
  return std::nullopt;
}

CellKind ClassifyCell(std::string_view cell, DateParser& dates) {
  if (ParsePlainNumber(cell, '.')) return CellKind::kNumber;
  if (IsMissing(cell)) return CellKind::kEmpty;
  if (ParseNumber(cell, ',') || ParseNumber(cell, '.')) return CellKind::kNumber;
  if (ParseTimeOfDay(cell)) return CellKind::kTimeOfDay;
  if (dates.Parse(cell)) return CellKind::kDate;
  return IsDecoratedNumber(cell) ? CellKind::kNumber : CellKind::kText;
}

}  // namespace driftfield::tables
