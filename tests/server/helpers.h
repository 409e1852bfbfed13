// What the server's tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "driftfield/types.h"

namespace driftfield::server {

// Matches a function that throws an Error with `code`, whose message contains `substring`.
inline auto ThrowsErrorContaining(ErrorCode code, const std::string& substring) {
  using namespace testing;
  return Throws<Error>(
      AllOf(Property(&Error::code, code), Property(&Error::what, HasSubstr(substring))));
}

inline std::string MakeRandomBytes(std::size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "driftfield-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  ~TemporaryDirectory() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Runs `work(0)` to `work(count - 1)` concurrently.
template <typename Work>
void RunOnThreads(int count, Work work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

}  // namespace driftfield::server
