#include "core/dynamics/normals.h"

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/dynamics/normals.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, kNormalsBlock>;
using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

template <int kFirst, int kSecond>
HWY_INLINE void ApplyRound(Words& a, Words& b, Words& c, Words& d) {
  a = hn::Add(a, b);
  b = hn::Xor(hn::RotateRight<32 - kFirst>(b), a);
  c = hn::Add(c, d);
  d = hn::Xor(hn::RotateRight<32 - kSecond>(d), c);
}

// Salmon, Moraes, Dror and Shaw (2011). It needs no wide products, so all lanes do useful work.
HWY_INLINE void ApplyThreefry(const std::uint32_t (&key)[5], Words& x0, Words& x1, Words& x2,
                              Words& x3) {
  const WordTag d;
  for (std::uint32_t group = 0;; ++group) {
    x0 = hn::Add(x0, hn::Set(d, key[group]));
    x1 = hn::Add(x1, hn::Set(d, key[group + 1]));
    x2 = hn::Add(x2, hn::Set(d, key[(group + 2) % 5]));
    x3 = hn::Add(x3, hn::Set(d, key[(group + 3) % 5] + group));
    if (group % 2 == 0) {
      ApplyRound<10, 26>(x0, x1, x2, x3);
      ApplyRound<11, 21>(x0, x3, x2, x1);
      ApplyRound<13, 27>(x0, x1, x2, x3);
      ApplyRound<23, 5>(x0, x3, x2, x1);
    } else {
      ApplyRound<6, 20>(x0, x1, x2, x3);
      if (group == 3) return;
      ApplyRound<17, 11>(x0, x3, x2, x1);
      ApplyRound<25, 10>(x0, x1, x2, x3);
      ApplyRound<18, 20>(x0, x3, x2, x1);
    }
  }
}

HWY_INLINE hn::Vec<FloatTag> ConvertSigned(Words words) {
  return hn::ConvertTo(FloatTag(), hn::BitCast(hn::RebindToSigned<FloatTag>(), words));
}

void ApplyBoxMuller(const std::uint32_t* first, const std::uint32_t* second, Index count,
                    float* cosines, float* sines) {
  const FloatTag d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  for (Index i = 0; i < count; i += lanes) {
    const auto uniform =
        hn::MulAdd(ConvertSigned(hn::ShiftRight<1>(hn::LoadU(WordTag(), first + i))),
                   hn::Set(d, 0x1p-31F), hn::Set(d, 0x1p-32F));
    hn::StoreU(hn::Mul(hn::Set(d, 2.0F), hn::Log(d, uniform)), d, sines + i);
  }
  for (Index i = 0; i < count; i += lanes) {
    const auto radius = hn::Sqrt(hn::Abs(hn::LoadU(d, sines + i)));
    const auto angle = hn::Mul(ConvertSigned(hn::LoadU(WordTag(), second + i)),
                               hn::Set(d, std::numbers::pi_v<float> * 0x1p-31F));
    hn::StoreU(hn::Mul(radius, hn::Cos(d, angle)), d, cosines + i);
    hn::StoreU(hn::Mul(radius, hn::Sin(d, angle)), d, sines + i);
  }
}

void FillNormalsImpl(std::uint64_t seed, std::uint64_t draw, const std::uint32_t* paths,
                     const std::uint32_t* coordinates, Index count, double* out) {
  const WordTag words;
  const hn::CappedTag<double, kNormalsBlock> doubles;
  const hn::Rebind<float, decltype(doubles)> narrow;
  const auto low = static_cast<std::uint32_t>(seed);
  const auto high = static_cast<std::uint32_t>(seed >> 32);
  const std::uint32_t key[5] = {low, high, 0, 0, 0x1BD11BDA ^ low ^ high};
  // Each stage is a long dependency chain. In separate loops, the processor overlaps iterations.
  constexpr Index kTileSize = 8 * kNormalsBlock;
  std::uint32_t bits[4][kTileSize];
  float normals[4][kTileSize];
  const auto lanes = static_cast<Index>(hn::Lanes(words));
  for (Index first = 0; first < count; first += kTileSize) {
    const Index size = std::min(kTileSize, count - first);
    for (Index i = 0; i < size; i += lanes) {
      Words x0 = hn::LoadU(words, paths + first + i);
      Words x1 = hn::LoadU(words, coordinates + first + i);
      Words x2 = hn::Set(words, static_cast<std::uint32_t>(draw));
      Words x3 = hn::Set(words, static_cast<std::uint32_t>(draw >> 32));
      ApplyThreefry(key, x0, x1, x2, x3);
      hn::StoreU(x0, words, bits[0] + i);
      hn::StoreU(x1, words, bits[1] + i);
      hn::StoreU(x2, words, bits[2] + i);
      hn::StoreU(x3, words, bits[3] + i);
    }
    for (const Index plane : {0, 2})
      ApplyBoxMuller(bits[plane], bits[plane + 1], size, normals[plane], normals[plane + 1]);
    for (Index plane = 0; plane < 4; ++plane) {
      for (Index i = 0; i < size; i += static_cast<Index>(hn::Lanes(doubles))) {
        hn::StoreU(hn::PromoteTo(doubles, hn::LoadU(narrow, normals[plane] + i)), doubles,
                   out + plane * count + first + i);
      }
    }
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(FillNormalsImpl);

void FillNormals(std::uint64_t seed, std::uint64_t draw, const std::uint32_t* paths,
                 const std::uint32_t* coordinates, Index count, double* out) {
  HWY_DYNAMIC_DISPATCH(FillNormalsImpl)(seed, draw, paths, coordinates, count, out);
}

}  // namespace driftfield
#endif
