#include "net/digest.h"

#include <isa-l/crc.h>
#include <openssl/evp.h>

#include <boost/crc.hpp>
#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "base/hash.h"

namespace headrace {
namespace {

class OpenSslDigest final : public Digest {
 public:
  explicit OpenSslDigest(const EVP_MD* kind) : kind_(kind) { start(); }

  void add(std::string_view bytes) override {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }

  std::string finish() override {
    std::string digest(EVP_MD_size(kind_), '\0');
    EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
    start();
    return digest;
  }

 private:
  void start() {
    const ForkBarrier barrier;
    if (!context_ || EVP_DigestInit_ex(context_.get(), kind_, nullptr) != 1)
      fail(ErrorKind::kIo, "OpenSSL does not offer {}", EVP_MD_name(kind_));
  }

  const EVP_MD* kind_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

template <typename Number>
std::string highest_first(Number number) {
  std::string bytes;
  for (size_t left = sizeof number; left > 0; --left)
    bytes += static_cast<char>(number >> (8 * (left - 1)));
  return bytes;
}

class Crc32Digest final : public Digest {
 public:
  explicit Crc32Digest(bool is_castagnoli) : is_castagnoli_(is_castagnoli) {}

  void add(std::string_view bytes) override {
    crc_ = is_castagnoli_
               ? crc32c(bytes, crc_)
               : crc32_gzip_refl(crc_, reinterpret_cast<const unsigned char*>(bytes.data()),
                                 bytes.size());
  }
  std::string finish() override { return highest_first(std::exchange(crc_, 0)); }

 private:
  bool is_castagnoli_;
  uint32_t crc_ = 0;
};

class Crc64Digest final : public Digest {
 public:
  void add(std::string_view bytes) override { crc_.process_bytes(bytes.data(), bytes.size()); }
  std::string finish() override {
    return highest_first<uint64_t>(std::exchange(crc_, Crc()).checksum());
  }

 private:
  using Crc = boost::crc_optimal<64, 0xAD93D23594C93659, UINT64_MAX, UINT64_MAX, true, true>;
  Crc crc_;
};

}  // namespace

std::unique_ptr<Digest> Digest::named(std::string_view name) {
  if (name == "md5") return std::make_unique<OpenSslDigest>(EVP_md5());
  if (name == "sha1") return std::make_unique<OpenSslDigest>(EVP_sha1());
  if (name == "sha256") return std::make_unique<OpenSslDigest>(EVP_sha256());
  if (name == "crc32" || name == "crc32c") return std::make_unique<Crc32Digest>(name == "crc32c");
  if (name == "crc64nvme") return std::make_unique<Crc64Digest>();
  return nullptr;
}

}  // namespace headrace
