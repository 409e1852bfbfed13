// NumPy's .npy as a Table: rows x columns, or tracks x rows x columns.
#include <fmt/core.h>

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "client/tables/table.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kBlockValues = 1 << 17;
constexpr std::size_t kMaxHeaderBytes = 1 << 20;

// Converts `count` numbers, and writes them `stride` apart.
using Converter = void (*)(const char* bytes, std::size_t count, double* out, std::size_t stride);

template <typename T>
void ConvertValues(const char* bytes, std::size_t count, double* out, std::size_t stride) {
  for (std::size_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes + i * sizeof(T), sizeof(T));
    out[i * stride] = static_cast<double>(value);
  }
}

struct Type {
  std::string_view code;
  std::size_t bytes;
  Converter convert;
};

template <typename T>
constexpr Type MakeType(std::string_view code) {
  return {code, sizeof(T), ConvertValues<T>};
}

constexpr Type kTypes[] = {
    MakeType<Eigen::half>("f2"),   MakeType<float>("f4"),         MakeType<double>("f8"),
    MakeType<long double>("f16"),  MakeType<std::int8_t>("i1"),   MakeType<std::int16_t>("i2"),
    MakeType<std::int32_t>("i4"),  MakeType<std::int64_t>("i8"),  MakeType<std::uint8_t>("u1"),
    MakeType<std::uint16_t>("u2"), MakeType<std::uint32_t>("u4"), MakeType<std::uint64_t>("u8")};

// What follows `key` in the header, which is a Python dictionary.
std::string_view FindHeaderValue(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  return colon == header.npos ? "" : Trim(header.substr(colon + 1));
}

class NpyTable : public Table {
 public:
  NpyTable(const Input& input, const Format& format, const LayoutHints& hints)
      : stream_(input.OpenRaw()), missing_(ParseMissingNumbers(format)), wide_(hints.wide) {
    file = input.name();
    row_noun = "row";
    const std::string header = ReadHeader();
    ReadType(FindHeaderValue(header, "descr"));
    fortran_ = FindHeaderValue(header, "fortran_order").starts_with("True");
    ReadShape(FindHeaderValue(header, "shape"), input.size() - data_offset_);

    columns = MakeUnnamedColumns(width_, file);
    const std::size_t rows = std::min(std::min(rows_, kSampleRows), 1 + kBlockValues / width_);
    const std::vector<double> values = ReadRows(0, rows);
    for (Column& column : columns) column.kind = CellKind::kNumber;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::isfinite(values[i])) columns[i % width_].sample.push_back(values[i]);
    }
  }

  bool PrepareTimes(int, bool) override { return true; }

  void Read(const Selection& selection, const BlockSink& sink) override {
    const std::vector<int> selected = wide_ ? std::vector<int>{0} : selection.values;
    const std::size_t block_rows = std::max<std::size_t>(kBlockValues / width_, fortran_ ? 64 : 1);
    for (std::size_t first = 0; first < rows_; first += block_rows) {
      const std::size_t count = std::min(block_rows, rows_ - first);
      const std::vector<double> values = ReadRows(first, count);
      Block block;
      block.progress = static_cast<double>(first + count) / rows_;
      block.values.reserve(count * selected.size());
      block.lines.reserve(count);
      double last_track = std::numeric_limits<double>::quiet_NaN(), last_label = last_track;
      for (std::size_t i = 0; i < count; ++i) {
        const std::size_t row = first + i;
        const std::int64_t line = 1 + (wide_ ? row / track_rows_ : row);
        const auto value = [&](int column) {
          return ValidateValue(values[i * width_ + column], line);
        };
        block.lines.push_back(line);
        for (const int column : selected) block.values.push_back(value(column));
        if (selection.time >= 0) block.times.push_back(value(selection.time));
        if (selection.track < 0 && track_rows_ == rows_) continue;
        const std::size_t track_index = row / track_rows_;
        const double track =
            selection.track != selection.label ? value(selection.track) : track_index + 1.0;
        const double label = selection.label >= 0 ? value(selection.label) : 0;
        if (track != last_track || label != last_label) {
          block.track_names.push_back(fmt::format("{}", track));
          if (selection.label >= 0) block.track_labels.push_back(fmt::format("{}", label));
        }
        last_track = track;
        last_label = label;
        block.tracks.push_back(std::isnan(track + label) ? -1 : std::ssize(block.track_names) - 1);
      }
      sink(block);
    }
  }

 private:
  [[noreturn]] void ThrowInvalidFile(std::string_view reason) const {
    ThrowInvalidArgument(fmt::format("{}: {}", file, reason));
  }

  void ReadExactly(std::uint64_t offset, std::span<char> bytes) {
    stream_->Seek(offset);
    if (stream_->Fill(bytes) < bytes.size()) ThrowInvalidFile("the .npy file is truncated");
  }

  std::string ReadHeader() {
    char start[12];
    ReadExactly(0, start);
    const int version = static_cast<unsigned char>(start[6]);
    if (version < 1 || version > 3)
      ThrowInvalidFile(fmt::format(".npy version {} is unknown", version));
    const std::size_t length_bytes = version == 1 ? 2 : 4;
    std::uint32_t length = 0;
    std::memcpy(&length, start + 8, length_bytes);
    if (length > kMaxHeaderBytes) ThrowInvalidFile("the .npy header is corrupt");
    std::string header(length, 0);
    ReadExactly(8 + length_bytes, header);
    data_offset_ = 8 + length_bytes + length;
    return header;
  }

  // Such as '<f8'.
  void ReadType(std::string_view text) {
    text = text.substr(0, text.find_first_of("'\"", 1) + 1);
    for (const Type& type : kTypes) {
      if (text.size() > 3 && text.substr(2, text.size() - 3) == type.code) {
        type_ = type;
        swapped_ = text[1] == '>';
        return;
      }
    }
    ThrowInvalidFile(
        "the array must hold plain real numbers, and not records, objects, text or complex "
        "numbers. Save it with numpy.save(file, array.astype(float)).");
  }

  // Such as (100, 3).
  void ReadShape(std::string_view text, std::uint64_t data_bytes) {
    if (!text.starts_with('(')) ThrowInvalidFile("the .npy header is corrupt");
    text = text.substr(0, text.find(')'));
    std::vector<std::size_t> shape;
    double values = 1;
    for (std::size_t position = 0;
         (position = text.find_first_of("0123456789", position)) != text.npos;) {
      const char* end = text.data() + text.size();
      position =
          std::from_chars(text.data() + position, end, shape.emplace_back()).ptr - text.data();
      values *= shape.back();
    }
    if (shape.empty() || shape.size() > (wide_ ? 2 : 3)) {
      ThrowInvalidFile(fmt::format(
          "the array has {}. It must be rows x columns, tracks x rows x columns or, with {}, "
          "tracks x rows.",
          FormatCount(shape.size(), "dimension"), FormatOption("wide")));
    }
    if (values == 0) ThrowInvalidFile("the array is empty");
    if (values * type_.bytes > data_bytes) ThrowInvalidFile("the .npy file is truncated");
    if (values * type_.bytes < data_bytes) {
      std::string next(6, 0);
      stream_->Seek(data_offset_ + static_cast<std::uint64_t>(values) * type_.bytes);
      stream_->Fill(next);
      ThrowInvalidFile(
          next == "\x93NUMPY"
              ? "it holds several arrays, from repeated calls of numpy.save. Save each track as a "
                "file of its own, or join the parts of one track with numpy.concatenate."
              : "the .npy file is longer than the shape in its header requires");
    }
    if (wide_ || shape.size() == 1) shape.push_back(1);
    width_ = shape.back();
    track_rows_ = shape[shape.size() - 2];
    rows_ = track_rows_ * (shape.size() == 3 ? shape[0] : 1);
    if (shape.size() == 3 && !wide_) {
      AddNotice(fmt::format("the array is read as {} of {}", FormatCount(shape[0], "track"),
                            FormatCount(track_rows_, "row")));
    }
  }

  void ReadValues(std::size_t first, std::size_t count, double* out, std::size_t stride) {
    bytes_.resize(count * type_.bytes);
    ReadExactly(data_offset_ + first * type_.bytes, bytes_);
    for (auto position = bytes_.begin(); swapped_ && position != bytes_.end();
         position += type_.bytes) {
      std::reverse(position, position + type_.bytes);
    }
    type_.convert(bytes_.data(), count, out, stride);
  }

  // Row-major, whatever the file's order.
  std::vector<double> ReadRows(std::size_t first, std::size_t count) {
    std::vector<double> values(count * width_);
    if (!fortran_) {
      ReadValues(first * width_, values.size(), values.data(), 1);
    } else if (track_rows_ == rows_) {
      for (std::size_t j = 0; j < width_; ++j) {
        ReadValues(j * rows_ + first, count, &values[j], width_);
      }
    } else {  // The tracks are interleaved value by value, so the whole array is loaded.
      if (all_values_.empty()) {
        all_values_.resize(rows_ * width_);
        ReadValues(0, all_values_.size(), all_values_.data(), 1);
      }
      const std::size_t tracks = rows_ / track_rows_;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const std::size_t row = first + i / width_;
        values[i] =
            all_values_[row / track_rows_ + row % track_rows_ * tracks + i % width_ * rows_];
      }
    }
    return values;
  }

  double ValidateValue(double value, std::int64_t line) const {
    for (const double missing : missing_) {
      // float32 rounds a sentinel such as -99.9.
      if (static_cast<float>(value) == static_cast<float>(missing) ||
          (std::isinf(value) && std::isinf(missing))) {
        return std::numeric_limits<double>::quiet_NaN();
      }
    }
    if (std::isinf(value)) {
      ThrowInvalidArgument(
          fmt::format("{}: a value is infinite. If it marks a missing one, add {}.",
                      FormatLocation(line), FormatOption("missing", "inf")));
    }
    return value;
  }

  const std::unique_ptr<RawStream> stream_;
  const std::vector<double> missing_;
  const bool wide_;
  Type type_{};
  bool swapped_ = false;
  bool fortran_ = false;
  std::uint64_t data_offset_ = 0;
  std::size_t rows_ = 0;  // Of all tracks.
  std::size_t track_rows_ = 0;
  std::size_t width_ = 0;
  std::string bytes_;
  std::vector<double> all_values_;
};

}  // namespace

std::unique_ptr<Table> OpenNpyTable(const Input& input, const Format& format,
                                    const LayoutHints& hints) {
  return std::make_unique<NpyTable>(input, format, hints);
}

}  // namespace driftfield::tables
