// Parses the usual form of a number in a table, with all its digits at once. fast_float's scanner
// branches on the sign and on each further digit, which takes most of its time.
#pragma once

#include <fast_float/fast_float.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __x86_64__
#include <emmintrin.h>  // SSE2 needs no run-time dispatch. Highway 1.0 has no such target.
#endif

namespace driftfield::tables {

// ScanPlainNumber may read this many bytes.
constexpr std::ptrdiff_t kPlainNumberLookahead = 48;

// Parses [-]digits[.digits][e±dd], with 1 to 15 digits before the point and at most 19 in all, and
// rounds correctly. Returns the end of the number, or null if a general parser is needed.
#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics)
[[gnu::always_inline]] inline const char* ScanPlainNumber(const char* text, char decimal_mark,
                                                          double& value) {
  constexpr int kMaxDigits = 19;
  const auto load = [](const void* bytes) {
    return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
  };
  const auto load_digits = [&](int offset) {
    return _mm_sub_epi8(load(text + offset), _mm_set1_epi8('0'));
  };
  const auto find_non_digits = [](__m128i digits) {
    return static_cast<unsigned>(_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(0x76))));
  };
  // All ones in the first `count` bytes, for a `count` from -16 to 32.
  const auto make_mask = [&](int count) {
    static constexpr std::array<std::int64_t, 8> kBytes = {-1, -1, -1, -1};
    return load(reinterpret_cast<const char*>(kBytes.data()) + 32 - count);
  };
  // Each 32-bit lane gets the number that its four digits form.
  const auto combine_digits = [](__m128i digits) {
    const __m128i pairs = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
    return _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
  };

  const bool is_negative = *text == '-';
  text += static_cast<int>(is_negative);
  const __m128i head = load_digits(0);
  const unsigned non_digits =
      find_non_digits(head) | find_non_digits(load_digits(16)) << 16 | 3U << 30;
  const int integer_length = std::countr_zero(non_digits);
  int length = integer_length, digit_count = integer_length;
  if (text[integer_length] == decimal_mark) {
    length = std::countr_zero(non_digits & (non_digits - 1));
    digit_count = length - 1;
  }
  if (integer_length == 0 || integer_length > 15 || digit_count > kMaxDigits) return nullptr;

  // The digits without the point, padded with zeros to kMaxDigits: 16 and then 3.
  const __m128i is_integer = make_mask(integer_length);
  const __m128i first = _mm_and_si128(
      _mm_or_si128(_mm_and_si128(is_integer, head), _mm_andnot_si128(is_integer, load_digits(1))),
      make_mask(digit_count));
  const __m128i last =
      _mm_slli_epi32(_mm_and_si128(load_digits(17), make_mask(digit_count - 16)), 8);
  const __m128i quads = combine_digits(first);
  const auto octets = static_cast<std::uint64_t>(_mm_cvtsi128_si64(
      _mm_madd_epi16(_mm_packs_epi32(quads, quads), _mm_set1_epi32(1 << 16 | 10'000))));
  const std::uint64_t mantissa = (octets & UINT32_MAX) * 100'000'000'000 + (octets >> 32) * 1000 +
                                 _mm_cvtsi128_si32(combine_digits(last));

  int exponent = integer_length - kMaxDigits;
  text += length;
  if (*text == 'e' || *text == 'E') {
    if ((text[1] != '+' && text[1] != '-') || (find_non_digits(load_digits(2)) & 7) != 4)
      return nullptr;
    // ',' lies between '+' and '-'.
    exponent += (',' - text[1]) * (10 * (text[2] - '0') + text[3] - '0');
    text += 4;
  }
  const auto rounded =
      fast_float::compute_float<fast_float::binary_format<double>>(exponent, mantissa);
  if (rounded.power2 < 0) return nullptr;  // Too close to a tie for 128 bits to decide.
  value =
      std::bit_cast<double>(static_cast<std::uint64_t>(is_negative) << 63 |
                            static_cast<std::uint64_t>(rounded.power2) << 52 | rounded.mantissa);
  return text;
}
// NOLINTEND(portability-simd-intrinsics)
#else
inline const char* ScanPlainNumber(const char* /*text*/, char /*decimal_mark*/, double& /*value*/) {
  return nullptr;
}
#endif

}  // namespace driftfield::tables
