#include "node/replies.h"

#include <sys/socket.h>

namespace headrace {

void respond(Connection& connection, const HttpHead& request, int status,
             const HttpHeaders& headers, std::string_view body) {
  connection.write(
      response_head(status, headers, body.size()).append(request.method == "HEAD" ? "" : body));
}

void linger(Connection& connection) {
  constexpr std::chrono::seconds kLongest{2};
  ::shutdown(connection.descriptor(), SHUT_WR);
  connection.set_timeout(kLongest);
  for (const auto end = Clock::now() + kLongest; Clock::now() < end && !connection.peek().empty();)
    connection.consume(connection.peek().size());
}

}  // namespace headrace
