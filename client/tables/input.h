// Byte sources: a file, a pipe or memory, optionally gzipped or in UTF-16.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace driftfield::tables {

// An append-only buffer. The first 8 MiB stay in memory, and the rest go to an unlinked temporary
// file.
class SpillBuffer {
 public:
  void Append(std::span<const char> bytes);
  std::size_t ReadAt(std::uint64_t offset, std::span<char> bytes) const;
  std::uint64_t size() const { return size_; }

 private:
  std::string memory_;
  std::shared_ptr<std::FILE> file_;
  std::uint64_t size_ = 0;
};

class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Waits for at least one byte. Returns 0 only at the end.
  virtual std::size_t Read(std::span<char> bytes) = 0;

  // Whether Read would return within `timeout`.
  virtual bool WaitUntilReadable(std::chrono::milliseconds timeout) = 0;

  // How much of the input has been read, from 0 to 1.
  virtual double progress() const = 0;

  // Fills `bytes`, unless the stream ends first.
  std::size_t Fill(std::span<char> bytes);
};

// The bytes as they are stored.
class RawStream : public ByteStream {
 public:
  virtual void Seek(std::uint64_t offset) = 0;
};

// Cheap to copy. It can be opened any number of times, unless it is live.
class Input {
 public:
  // "-" is standard input. A pipe is read to its end at once, unless `live`.
  static Input FromPath(const std::string& path, bool live = false);
  static Input FromBytes(std::string name, std::string_view bytes);

  const std::string& name() const { return name_; }

  std::uint64_t size() const { return size_; }
  bool live() const { return live_; }

  std::unique_ptr<RawStream> OpenRaw() const;

  // Decompresses gzip, and transcodes to UTF-8. A byte-order mark overrides `encoding`; empty means
  // UTF-8.
  std::unique_ptr<ByteStream> OpenText(const std::string& encoding) const;

  // The first decompressed bytes. Not for a live input.
  std::string ReadPrefix(std::size_t size) const;

  // A decompressed copy, for a reader that must seek.
  Input Decompress() const;

 private:
  static Input FromStream(std::string name, ByteStream& stream);

  std::string name_;
  std::string path_;
  std::shared_ptr<const SpillBuffer> contents_;  // If set, replaces `path_`.
  std::uint64_t size_ = 0;
  bool live_ = false;
};

}  // namespace driftfield::tables
