#include "client/python/native/bridge.h"

#include <map>

#include "client/python/native/reader_options.h"
#include "client/tables/text.h"
#include "driftfield/types.h"

namespace driftfield::python {
namespace {

// File names in messages need not be UTF-8.
std::string Serialize(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// The class in driftfield/errors.py.
const char* GetErrorClass(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return "InvalidArgument";
    case ErrorCode::kFailedPrecondition:
      return "FailedPrecondition";
    case ErrorCode::kNotFound:
      return "NotFound";
    case ErrorCode::kLimitExceeded:
      return "LimitExceeded";
    default:
      return "Error";
  }
}

Json RunOperation(const char* text, const Host& host) {
  static const std::map<std::string, Json (*)(const Json&, const Host&)> kOperations = {
      {"read_tracks", ReadTracks},
      {"find_columns", FindColumns},
      {"classify_names", ClassifyNames},
      {"parse_season", ParseSeason},
      {"create_value_checker", CreateValueChecker},
      {"check_values", CheckValues},
      {"destroy_value_checker", DestroyValueChecker},
      {"extract_parameters", ExtractParameters},
  };
  tables::SetOptionFormatter(FormatKeyword);
  try {
    const Json request = Json::parse(text);
    return {{"result", kOperations.at(request.at("operation"))(request, host)}};
  } catch (const Error& error) {
    return {{"error", error.what()}, {"kind", GetErrorClass(error.code())}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}, {"kind", "Error"}};
  }
}

}  // namespace

Json Host::Call(const Json& message) const {
  const char* reply = callback_(Serialize(message).c_str());
  if (reply == nullptr) throw Error(ErrorCode::kCancelled, "the caller cancelled the operation");
  return Json::parse(reply);
}

}  // namespace driftfield::python

const char* driftfield_call(const char* request, DriftfieldCallback callback) {
  namespace python = driftfield::python;
  thread_local std::string reply;
  reply = python::Serialize(python::RunOperation(request, python::Host(callback)));
  return reply.c_str();
}
