// Counter-based normals for each path of a block and each of a few random sources.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/dynamics/normals.h"

namespace driftfield {

// The first draw of each use. The white noise starts at 0, and the colored noise at 2^63.
constexpr std::uint64_t kFirstJumpCountDraw = std::uint64_t{2} << 60;
constexpr std::uint64_t kFirstJumpSizeDraw = std::uint64_t{3} << 60;
constexpr std::uint64_t kFirstBoundaryDraw = std::uint64_t{5} << 60;

class PathNormals {
 public:
  void Reset(const std::vector<std::uint32_t>& paths, Index source_count) {
    path_count_ = std::ssize(paths);
    const Index padded =
        (path_count_ * source_count + kNormalsBlock - 1) / kNormalsBlock * kNormalsBlock;
    paths_.resize(padded);
    sources_.resize(padded);
    for (Index source = 0; source < source_count; ++source) {
      std::copy(paths.begin(), paths.end(), paths_.begin() + source * path_count_);
      std::fill_n(sources_.begin() + source * path_count_, path_count_, source);
    }
    normals_.resize(padded, 4);
  }

  void Draw(std::uint64_t seed, std::uint64_t draw) {
    FillNormals(seed, draw, paths_.data(), sources_.data(), normals_.rows(), normals_.data());
  }

  // A standard exponential variate. A draw has two independent ones, for `index` 0 and 1.
  double GetExponential(Index lane, Index source, Index index) const {
    return normals_.row(source * path_count_ + lane).segment<2>(2 * index).squaredNorm() / 2;
  }

  std::uint32_t get_path(Index lane) const { return paths_[lane]; }

 private:
  Index path_count_ = 0;
  std::vector<std::uint32_t> paths_, sources_;
  Matrix normals_;
};

}  // namespace driftfield
