#include "client/tables/input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <iconv.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr std::size_t kBufferBytes = 1 << 16;
constexpr std::size_t kMaxSpillMemoryBytes = 8 << 20;
constexpr std::string_view kGzipMagic = "\x1F\x8B";

[[noreturn]] void ThrowIoError(std::string_view operation, std::string_view name) {
  ThrowInvalidArgument(fmt::format("cannot {} {}: {}", operation, name, std::strerror(errno)));
}

std::shared_ptr<std::FILE> OpenTemporaryFile() {
  std::error_code ignored;
  std::string path = std::filesystem::temp_directory_path(ignored) / "drift-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) ThrowIoError("create a temporary file in", "TMPDIR");
  unlink(path.c_str());
  return {fdopen(descriptor, "w+"), [](std::FILE* file) { std::fclose(file); }};
}

class FileStream : public RawStream {
 public:
  FileStream(const std::string& path, std::string name, std::uint64_t size)
      : name_(std::move(name)),
        size_(size),
        descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) ThrowIoError("open", name_);
  }
  ~FileStream() override { close(descriptor_); }

  std::size_t Read(std::span<char> bytes) override {
    const auto count = TEMP_FAILURE_RETRY(read(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) ThrowIoError("read", name_);
    offset_ += count;
    return count;
  }
  bool WaitUntilReadable(std::chrono::milliseconds timeout) override {
    pollfd request{descriptor_, POLLIN, 0};
    return poll(&request, 1, static_cast<int>(timeout.count())) > 0;
  }
  double progress() const override { return offset_ < size_ ? 1.0 * offset_ / size_ : 1; }
  void Seek(std::uint64_t offset) override {
    if (lseek(descriptor_, offset, SEEK_SET) < 0) ThrowIoError("read", name_);
    offset_ = offset;
  }

 private:
  std::string name_;
  std::uint64_t size_;
  int descriptor_;
  std::uint64_t offset_ = 0;
};

class SpillBufferStream : public RawStream {
 public:
  explicit SpillBufferStream(std::shared_ptr<const SpillBuffer> spill_buffer)
      : spill_buffer_(std::move(spill_buffer)) {}

  std::size_t Read(std::span<char> bytes) override {
    const std::size_t count = spill_buffer_->ReadAt(offset_, bytes);
    offset_ += count;
    return count;
  }
  bool WaitUntilReadable(std::chrono::milliseconds) override { return true; }
  double progress() const override { return (offset_ + 1.0) / (spill_buffer_->size() + 1.0); }
  void Seek(std::uint64_t offset) override { offset_ = offset; }

 private:
  std::shared_ptr<const SpillBuffer> spill_buffer_;
  std::uint64_t offset_ = 0;
};

// Wraps another stream, and can peek at its first bytes.
class BufferedStream : public ByteStream {
 public:
  explicit BufferedStream(std::unique_ptr<ByteStream> source) : source_(std::move(source)) {}

  std::string_view Peek(std::size_t size) {
    buffer_.resize(size);
    buffer_.resize(source_->Fill(buffer_));
    return buffer_;
  }
  void Drop(std::size_t size) { buffer_.erase(0, size); }

  std::size_t Read(std::span<char> bytes) override {
    if (buffer_.empty()) return source_->Read(bytes);
    const std::size_t count = buffer_.copy(bytes.data(), bytes.size());
    Drop(count);
    return count;
  }
  bool WaitUntilReadable(std::chrono::milliseconds timeout) override {
    return !buffer_.empty() || source_->WaitUntilReadable(timeout);
  }
  double progress() const override { return source_->progress(); }

 protected:
  // Adds to `buffer_`. Returns false at the end.
  bool ReadMore() {
    const std::size_t size = buffer_.size();
    buffer_.resize(size + kBufferBytes);
    buffer_.resize(size + source_->Read(std::span(buffer_).subspan(size)));
    return buffer_.size() > size;
  }

  std::string buffer_;

 private:
  std::unique_ptr<ByteStream> source_;
};

class GzipStream : public BufferedStream {
 public:
  GzipStream(std::unique_ptr<ByteStream> source, std::string name)
      : BufferedStream(std::move(source)), name_(std::move(name)) {
    if (inflateInit2(&state_, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipStream() override { inflateEnd(&state_); }

  std::size_t Read(std::span<char> bytes) override {
    const auto capacity = static_cast<uInt>(std::min<std::size_t>(bytes.size(), 1 << 30));
    state_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    state_.avail_out = capacity;
    while (state_.avail_out == capacity) {
      if (status_ == Z_STREAM_END) {  // Another member may follow, as `cat a.gz b.gz` makes.
        // Tape and block devices pad a file with zeros.
        do {
          Drop(std::min(buffer_.find_first_not_of('\0'), buffer_.size()));
        } while (buffer_.empty() && ReadMore());
        if (buffer_.empty()) break;
        inflateReset(&state_);
      } else if (status_ == Z_BUF_ERROR && !ReadMore()) {
        ThrowInvalidArgument(fmt::format("{}: the gzip data are truncated", name_));
      }
      state_.next_in = reinterpret_cast<Bytef*>(buffer_.data());
      state_.avail_in = buffer_.size();
      status_ = inflate(&state_, Z_NO_FLUSH);
      if (status_ != Z_OK && status_ != Z_STREAM_END && status_ != Z_BUF_ERROR) {
        ThrowInvalidArgument(fmt::format("{}: the gzip data are corrupt", name_));
      }
      Drop(buffer_.size() - state_.avail_in);
    }
    return capacity - state_.avail_out;
  }

 private:
  std::string name_;
  z_stream state_{};
  int status_ = Z_OK;
};

// Reads must ask for at least one whole character.
class TranscodingStream : public BufferedStream {
 public:
  TranscodingStream(std::unique_ptr<ByteStream> source, const std::string& encoding,
                    const std::string& name)
      : BufferedStream(std::move(source)),
        error_message_(fmt::format("{}: the text is not valid {}", name, EscapeText(encoding))),
        state_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<std::intptr_t>(state_) == -1) {
      ThrowInvalidArgument(fmt::format("{} is not known; `iconv --list` names all",
                                       FormatOption("encoding", encoding)));
    }
  }
  ~TranscodingStream() override { iconv_close(state_); }

  std::size_t Read(std::span<char> bytes) override {
    char* out = bytes.data();
    std::size_t capacity = bytes.size();
    do {
      char* in = buffer_.data();
      std::size_t remaining = buffer_.size();
      if (iconv(state_, &in, &remaining, &out, &capacity) == std::size_t(-1) && errno == EILSEQ) {
        ThrowInvalidArgument(error_message_);
      }
      Drop(buffer_.size() - remaining);
      if (capacity < bytes.size()) return bytes.size() - capacity;
    } while (ReadMore());
    if (!buffer_.empty()) ThrowInvalidArgument(error_message_);
    return 0;
  }

 private:
  std::string error_message_;
  iconv_t state_;
};

std::unique_ptr<ByteStream> OpenDecompressed(const Input& input) {
  auto stream = std::make_unique<BufferedStream>(input.OpenRaw());
  if (stream->Peek(kGzipMagic.size()) != kGzipMagic) return stream;
  return std::make_unique<GzipStream>(std::move(stream), input.name());
}

}  // namespace

void SpillBuffer::Append(std::span<const char> bytes) {
  size_ += bytes.size();
  if (size_ <= kMaxSpillMemoryBytes) {
    memory_.append(bytes.begin(), bytes.end());
    return;
  }
  if (bytes.empty()) return;
  if (!file_) file_ = OpenTemporaryFile();
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) < bytes.size() ||
      std::fflush(file_.get()) != 0) {
    ThrowIoError("write a temporary file in", "TMPDIR");
  }
}

std::size_t SpillBuffer::ReadAt(std::uint64_t offset, std::span<char> bytes) const {
  if (offset >= size_) return 0;
  if (offset < memory_.size()) return memory_.copy(bytes.data(), bytes.size(), offset);
  const auto count = TEMP_FAILURE_RETRY(
      pread(fileno(file_.get()), bytes.data(), bytes.size(), offset - memory_.size()));
  if (count < 0) ThrowIoError("read a temporary file in", "TMPDIR");
  return count;
}

std::size_t ByteStream::Fill(std::span<char> bytes) {
  std::size_t size = 0;
  while (size < bytes.size()) {
    const std::size_t count = Read(bytes.subspan(size));
    if (count == 0) break;
    size += count;
  }
  return size;
}

Input Input::FromPath(const std::string& path, bool live) {
  Input input;
  input.name_ = path == "-" ? "standard input" : EscapeText(path);
  input.path_ = path;
  input.live_ = live;
  struct stat status {};
  if (path != "-" && stat(path.c_str(), &status) != 0) ThrowIoError("open", input.name_);
  input.size_ = status.st_size;
  if (live || S_ISREG(status.st_mode)) return input;
  return FromStream(input.name_, *input.OpenRaw());
}

Input Input::FromBytes(std::string name, std::string_view bytes) {
  auto copy = std::make_shared<SpillBuffer>();
  copy->Append(bytes);
  Input input;
  input.name_ = std::move(name);
  input.size_ = bytes.size();
  input.contents_ = std::move(copy);
  return input;
}

Input Input::FromStream(std::string name, ByteStream& stream) {
  auto copy = std::make_shared<SpillBuffer>();
  std::string buffer(kBufferBytes, 0);
  while (const std::size_t count = stream.Read(buffer)) copy->Append({buffer.data(), count});
  Input input;
  input.name_ = std::move(name);
  input.size_ = copy->size();
  input.contents_ = std::move(copy);
  return input;
}

std::unique_ptr<RawStream> Input::OpenRaw() const {
  if (contents_) return std::make_unique<SpillBufferStream>(contents_);
  return std::make_unique<FileStream>(path_, name_, size_);
}

std::unique_ptr<ByteStream> Input::OpenText(const std::string& encoding) const {
  auto stream = std::make_unique<BufferedStream>(OpenDecompressed(*this));
  const std::string_view start = stream->Peek(3);
  if (start == "\xEF\xBB\xBF") {
    stream->Drop(3);
  } else if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    return std::make_unique<TranscodingStream>(std::move(stream), "UTF-16", name_);
  } else if (!encoding.empty()) {
    return std::make_unique<TranscodingStream>(std::move(stream), encoding, name_);
  }
  return stream;
}

std::string Input::ReadPrefix(std::size_t size) const {
  return std::string(BufferedStream(OpenDecompressed(*this)).Peek(size));
}

Input Input::Decompress() const {
  if (BufferedStream(OpenRaw()).Peek(kGzipMagic.size()) != kGzipMagic) return *this;
  return FromStream(name_, *OpenDecompressed(*this));
}

}  // namespace driftfield::tables
