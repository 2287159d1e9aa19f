#include "node/daemon.h"

#include <openssl/crypto.h>

#include "base/text.h"
#include "net/crypto.h"
#include "node/range_stream.h"
#include "node/status_page.h"
#include "store/hr/wire.h"

namespace headrace {
namespace {

constexpr size_t kMostConnections = 8192;

// For a client that sends or takes nothing. A loader opens a new connection without a retry.
constexpr std::chrono::seconds kIdleTimeout{60};

SocketAddress checked_address(const DaemonOptions& options) {
  HostPort where = HostPort::parse(options.listen, wire::kDefaultPort);
  if (const auto port = parse_number<uint16_t>(options.listen)) where = {"", *port};
  if (where.host.empty()) where.host = "127.0.0.1";
  const SocketAddress address = resolve(where, kIdleTimeout).front();
  if (!address.is_loopback() && options.token.empty() && !options.insecure) {
    fail(ErrorKind::kUsage,
         "other machines can reach {}, so it needs a token (HEADRACE_TOKEN or --token-file), or "
         "--insecure",
         where.text());
  }
  return address;
}

std::optional<TlsContext> tls_for(const DaemonOptions& options) {
  if (options.certificate_file.empty() != options.key_file.empty())
    fail(ErrorKind::kUsage, "TLS needs both --tls-cert and --tls-key");
  if (options.certificate_file.empty()) return std::nullopt;
  return TlsContext::for_server(options.certificate_file, options.key_file);
}

std::unique_ptr<CacheNode> cache_node_for(const DaemonOptions& options, const Exports& exports,
                                          const DaemonMetrics& metrics) {
  options.cache.validate();
  if (options.cache.folders.empty()) return nullptr;
  StoreOptions client;
  client.token = options.token;
  client.ca_bundle = StoreOptions::parse(options.storage_options).ca_bundle;
  return std::make_unique<CacheNode>(options.cache, exports,
                                     options.certificate_file.empty() ? "hr" : "hrs", client,
                                     metrics, options.log);
}

std::string_view path_of_request(const HttpHead& head) {
  return std::string_view(head.target).substr(0, head.target.find('?'));
}

bool is_for_status_page(const HttpHead& head) {
  const std::string_view path = path_of_request(head);
  return (head.method == "GET" || head.method == "HEAD") &&
         (path == fmt::format("{}status", wire::kRoutePrefix) ||
          (path == "/" && head.header("accept").find("text/html") != std::string_view::npos));
}

// A browser can give the token only as a password. It would then send that unasked, so it counts
// for nothing but the page.
std::string offered_authorization(const HttpHead& head) {
  constexpr std::string_view kBasic = "Basic ";
  const std::string_view given = head.header("authorization");
  if (!given.starts_with(kBasic) || !is_for_status_page(head)) return std::string(given);
  const std::string pair = from_base64(given.substr(kBasic.size())).value_or("");
  return "Bearer " + pair.substr(pair.find(':') + 1);
}

void respond(Connection& connection, const HttpHead& request, int status,
             const HttpHeaders& headers, std::string_view body) {
  connection.write(
      response_head(status, headers, body.size()).append(request.method == "HEAD" ? "" : body));
}

HttpHeaders plain_text() {
  return {{"content-type", "text/plain; charset=utf-8"}, {"x-content-type-options", "nosniff"}};
}

HttpHeaders web_page() {
  return {
      {"content-type", "text/html; charset=utf-8"},
      {"content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:"},
      {"cache-control", "no-store"}};
}

// Closing with a request's bytes unread would reset the connection, and could lose the answer.
void linger(Connection& connection) {
  constexpr std::chrono::seconds kLongest{2};
  ::shutdown(connection.descriptor(), SHUT_WR);
  connection.set_timeout(kLongest);
  for (const auto end = Clock::now() + kLongest;
       Clock::now() < end && !connection.peek().empty();) {
    connection.consume(connection.peek().size());
  }
}

void refuse(Connection& connection, const HttpHead& request, const Error& error, int status) {
  HttpHeaders headers = plain_text();
  headers[std::string(wire::kErrorHeader)] = std::to_string(static_cast<int>(error.kind()));
  headers["connection"] = "close";
  if (status == 401)
    headers["www-authenticate"] =
        is_for_status_page(request) ? "Basic realm=\"Headrace\"" : "Bearer";
  respond(connection, request, status, headers, fmt::format("{}\n", error.what()));
  linger(connection);
}

}  // namespace

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)),
      listen_address_(checked_address(options_)),
      tls_(tls_for(options_)),
      exports_(open_exports(options_.roots, StoreOptions::parse(options_.storage_options))),
      node_(cache_node_for(options_, exports_, metrics_)),
      server_(listen_address_, kMostConnections,
              [this](Descriptor socket) { serve(std::move(socket)); }) {
  if (node_) node_->join(listen_address_, address().port);
  opener_.emplace(node_ ? node_->store_for_indexing() : exports_.store, exports_.cache_folder);
  has_started_ = true;
}

ClusterView Daemon::view() const {
  return node_ ? node_->view() : ClusterView{.exports = exports_.urls};
}

HttpHeaders Daemon::binary_headers() const {
  HttpHeaders headers = {{"content-type", "application/octet-stream"}};
  if (node_) headers[std::string(wire::kMembersHeader)] = std::to_string(node_->stamp());
  return headers;
}

std::string Daemon::url() const {
  return fmt::format("{}://{}/", tls_ ? "hrs" : "hr", address().text());
}

void Daemon::serve(Descriptor socket) {
  ++metrics_.connections;
  const std::unique_ptr<DaemonMetrics, void (*)(DaemonMetrics*)> counted(
      &metrics_, [](DaemonMetrics* metrics) { --metrics->connections; });
  Connection connection(std::move(socket), kIdleTimeout);
  // A TLS greeting starts with 22. Anything else is told in plain words what is wrong.
  if (tls_ && connection.next_byte() != '\x16') {
    refuse(connection, {}, {ErrorKind::kUsage, "this daemon speaks TLS; use hrs://"}, 400);
    return;
  }
  if (tls_) connection.start_tls(*tls_, "");
  for (;;) {
    std::optional<HttpHead> head;
    try {
      head = read_request_head(connection);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kData) refuse(connection, {}, error, 400);
    }
    if (!head || !handle(connection, *head) || !head->keep_alive) return;
  }
}

void Daemon::authorize(const HttpHead& head) const {
  // A web page could otherwise read a loopback daemon, by pointing its own host name there.
  if (options_.token.empty() && head.headers.contains("origin"))
    fail(ErrorKind::kDenied, "requests from web pages are refused");
  if (options_.token.empty()) return;
  const std::string expected = "Bearer " + options_.token;
  const std::string given = offered_authorization(head);
  if (given.size() != expected.size() ||
      CRYPTO_memcmp(given.data(), expected.data(), given.size()) != 0) {
    fail(ErrorKind::kDenied, "{}; set HEADRACE_TOKEN or storage_options[\"token\"]",
         given.empty() ? "the daemon needs a token" : "the token is wrong");
  }
}

// Returns whether the connection can take another request.
bool Daemon::handle(Connection& connection, const HttpHead& head) {
  ++metrics_.requests;
  const std::string_view path = path_of_request(head);
  const bool is_get = head.method == "GET" || head.method == "HEAD";
  if (is_get && path == "/healthz") {
    respond(connection, head, 200, plain_text(), "ok\n");
    return head.body_size == 0U;
  }

  bool is_authorized = false;
  std::optional<wire::RangeList> ranges;
  std::string result;
  try {
    authorize(head);
    is_authorized = true;
    const std::string body = read_body(connection, head, wire::kLargestRequest);
    if (is_get && path == "/metrics") {
      result = metrics_.render();
      if (node_) result += render_cache_metrics(node_->usage(), node_->view().members);
    } else if (is_for_status_page(head)) {
      result = render_status_page(view(), printable(head.header("host")));
    } else if (head.method != "POST" || !path.starts_with(wire::kRoutePrefix)) {
      fail(ErrorKind::kNotFound, "there is no route {} {}", printable(head.method),
           printable(path));
    } else if (const std::string_view route = path.substr(wire::kRoutePrefix.size());
               route == "read") {
      ranges = wire::decode_ranges(body);
    } else {
      result = answer(route, body);
    }
  } catch (const std::exception&) {
    const Error error = current_error();
    ++metrics_.refused_requests;
    if (error.kind() == ErrorKind::kIo) options_.log(error.what());
    refuse(connection, head, error, is_authorized ? wire::http_status(error.kind()) : 401);
    return false;
  }

  if (ranges) {
    stream_ranges(store(), *ranges, binary_headers(), connection, metrics_,
                  [this](const Error& error) { options_.log(printable(error.what(), 2000)); });
  } else {
    respond(connection, head, 200,
            !is_get                    ? binary_headers()
            : is_for_status_page(head) ? web_page()
                                       : plain_text(),
            result);
  }
  return true;
}

std::string Daemon::answer(std::string_view route, const std::string& body) {
  if (route == "stat") return wire::encode_entries(std::array{store().stat(body)});
  if (route == "list") return wire::encode_entries(store().list(body));
  if (route == kMembersRoute) return view().encode();
  if (route == kOpenRoute) {
    if (!has_started_) fail(ErrorKind::kNetwork, "the daemon is still starting");
    OpenRequest request = OpenRequest::decode(body);
    if (node_ && request.ticket == 0 && (request.index.is_explicit || request.index.refresh))
      node_->refresh();
    return opener_.value().answer(std::move(request));
  }
  if (std::optional<std::string> result = node_ ? node_->answer(route, body) : std::nullopt)
    return std::move(*result);
  if (route == kGossipRoute)
    fail(ErrorKind::kUsage, "this daemon has no --cache, so it is no peer");
  fail(ErrorKind::kNotFound, "there is no route '{}'; is the daemon older than its client?",
       printable(route));
}

}  // namespace headrace
