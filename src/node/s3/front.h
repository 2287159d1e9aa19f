#pragma once

#include "node/metrics.h"
#include "node/s3/key_listing.h"
#include "node/s3/writes.h"
#include "node/writer_link.h"

namespace headrace::s3 {

struct FrontOptions {
  Keys keys;
  // Where the daemon has neither keys nor a token, anybody who reaches it is let in.
  bool is_open = false;
  bool is_on_loopback = false;
  // At most one of these. With neither, the exports are read-only.
  WriterNode* writer = nullptr;
  WriterLink* link = nullptr;
  std::function<void(std::string_view)> log;
};

// The exports as S3 buckets, path-style (docs/s3.md). Safe for any thread.
class Front {
 public:
  // `store` is the exports with all acknowledged writes.
  Front(const Exports& exports, std::shared_ptr<Store> store, DaemonMetrics& metrics,
        FrontOptions options);

  // `has_token` lets a request in without a signature. Returns whether the connection can take
  // another request.
  bool serve(Connection& connection, const HttpHead& head, bool has_token);

 private:
  std::optional<SignatureChain> let_in(const Request& request, bool has_token) const;
  bool has_bucket(const std::string& name) const;
  void require_bucket(const std::string& name) const;
  Reply list_buckets(const Request& request) const;
  Reply answer(Call& call);
  Reply answer_write(Call& call);

  const Exports& exports_;
  std::shared_ptr<Store> store_;
  DaemonMetrics& metrics_;
  FrontOptions options_;
  KeyListings listings_;
  std::optional<Writes> writes_;
};

}  // namespace headrace::s3
