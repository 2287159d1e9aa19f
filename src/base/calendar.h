#pragma once

#include <chrono>
#include <optional>
#include <string>

// Wall-clock times as protocols write them, whatever the locale and time zone.
namespace headrace {

using WallClock = std::chrono::system_clock;
using WallTime = WallClock::time_point;

// "20130524T000000Z"
std::string compact_time(WallTime time);
// "Fri, 24 May 2013 00:00:00 GMT"
std::string http_time(WallTime time);

// RFC 3339: "2013-05-24T00:00:00Z", also with a fraction or an offset.
std::optional<WallTime> parse_iso_time(const std::string& text);
std::optional<WallTime> parse_http_time(const std::string& text);

}  // namespace headrace
