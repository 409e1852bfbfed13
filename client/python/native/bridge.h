// The C interface through which the Python package uses the project's C++ code. ctypes loads it,
// so one wheel serves every version of Python. driftfield/_native.py is the other side.
//
// Requests and replies are JSON. An array is passed as a buffer, [address, element count], which
// is valid until its owner's next message.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

extern "C" {

// Answers a message from C++. The reply is valid until the next call. Null cancels the operation.
using DriftfieldCallback = const char* (*)(const char* message);

// Runs request["operation"]. Returns {"result": ...} or {"error": MESSAGE, "kind": CLASS}, valid
// until this thread's next call.
const char* driftfield_call(const char* request, DriftfieldCallback callback);
}

namespace driftfield::python {

using Json = nlohmann::json;

// Sends a message to Python, and returns its reply. Throws Error if Python cancels.
class Host {
 public:
  explicit Host(DriftfieldCallback callback) : callback_(callback) {}

  Json Call(const Json& message) const;

 private:
  DriftfieldCallback callback_;
};

template <typename T>
std::span<T> ViewBuffer(const Json& buffer) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<T*>(buffer.at(0).get<std::uintptr_t>()), buffer.at(1)};
}

inline std::string_view ViewBytes(const Json& buffer) {
  const auto bytes = ViewBuffer<const char>(buffer);
  return {bytes.data(), bytes.size()};
}

template <typename Container>
Json MakeBuffer(const Container& values) {
  return {reinterpret_cast<std::uintptr_t>(values.data()), values.size()};
}

// The operations.

// Reads "files" or a "frame" with the command's rules. Sends "open", each "batch", and "restart" if
// the batches so far must be discarded. A FrameTable sends its own messages in between.
Json ReadTracks(const Json& request, const Host& host);

// The index of the column that each of "queries" names.
Json FindColumns(const Json& request, const Host& host);

// The indexes of the names that denote a time and a track label, or -1.
Json ClassifyNames(const Json& request, const Host& host);

// The period of the season "text", such as "year", in "time_unit".
Json ParseSeason(const Json& request, const Host& host);

// A "checker" applies the option "missing" to consecutive batches of an array, in place.
Json CreateValueChecker(const Json& request, const Host& host);
Json CheckValues(const Json& request, const Host& host);
Json DestroyValueChecker(const Json& request, const Host& host);

// The parameters that driftfield/standalone.py evaluates, from an exported model.
Json ExtractParameters(const Json& request, const Host& host);

}  // namespace driftfield::python
