// The calls that manage stored models.
#include <istream>
#include <ostream>

#include "client/cpp/connection.h"
#include "client/cpp/output_file.h"
#include "proto/convert.h"

namespace driftfield {
namespace {

using Stub = v1::DriftService::Stub;

v1::ListModelsResponse FetchListPage(const Client::Connection& connection, int size,
                                     const std::string& token) {
  v1::ListModelsRequest request;
  request.set_page_size(size);
  request.set_page_token(token);
  return connection.Call(&Stub::ListModels, request);
}

}  // namespace

ModelInfo Client::Get(const std::string& id) const {
  return ToModelInfo(connection_->Call(&Stub::GetModel, MakeModelRequest<v1::GetModelRequest>(id)));
}

std::vector<ModelInfo> Client::List() const {
  std::vector<ModelInfo> models;
  v1::ListModelsResponse page;
  do {
    page = FetchListPage(*connection_, 1000, page.next_page_token());
    for (const v1::Model& model : page.models()) models.push_back(ToModelInfo(model));
  } while (!page.next_page_token().empty());
  return models;
}

void Client::Delete(const std::string& id) const {
  // A retry could delete a newer model, so wait for the server with a read-only call, and then make
  // one attempt.
  FetchListPage(*connection_, 1, "");
  connection_->Call(&Stub::DeleteModel, MakeModelRequest<v1::DeleteModelRequest>(id),
                    [] { return false; });
}

void Client::Export(const std::string& id, std::ostream& file) const {
  const auto check = [&] {
    if (!file) throw Error(ErrorCode::kFailedPrecondition, "cannot write the exported model");
  };
  connection_->Read(&Stub::ExportModel, MakeModelRequest<v1::ExportModelRequest>(id),
                    [&](const v1::ExportModelResponse& response) {
                      file << response.chunk();
                      check();
                      return true;
                    });
  file.flush();
  check();
}

void Client::ExportToFile(const std::string& id, const std::string& path) const {
  WriteOutputFile(path, FileAccess::kPrivate, [&](std::ostream& file) { Export(id, file); });
}

ModelInfo Client::Import(const std::string& id, std::istream& file, bool replace) const {
  if (!file) throw Error(ErrorCode::kInvalidArgument, "cannot read the model to import");
  v1::ImportModelRequest header;
  header.mutable_header()->set_model_id(id);
  header.mutable_header()->set_replace(replace);
  header.mutable_header()->set_request_id(GenerateRequestId());

  const std::streampos start = file.tellg();
  bool consumed = false;
  const auto send = [&](grpc::ClientWriter<v1::ImportModelRequest>& stream) {
    v1::ImportModelRequest request;
    std::string& chunk = *request.mutable_chunk();
    for (bool open = stream.Write(header); open && file; open = stream.Write(request)) {
      consumed = true;
      chunk.resize(wire::kBatchBytes);
      chunk.resize(file.read(chunk.data(), std::ssize(chunk)).gcount());
      if (file.bad()) throw Error(ErrorCode::kInvalidArgument, "cannot read the model to import");
    }
    stream.WritesDone();
  };
  v1::Model model;
  connection_->Retry(
      [&] {
        grpc::ClientContext context;
        connection_->PrepareLong(context);
        const auto stream = connection_->stub().ImportModel(&context, &model);
        return RunStream(context, *stream, [&] { send(*stream); });
      },
      [&] {
        file.clear();
        return !consumed || file.seekg(start).good();
      });
  return ToModelInfo(model);
}

}  // namespace driftfield
