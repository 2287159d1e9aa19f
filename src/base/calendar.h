#pragma once

#include <chrono>
#include <optional>
#include <string>

// Wall-clock times as protocols write them, whatever the locale and time zone.
namespace headrace {

using WallClock = std::chrono::system_clock;
using DateTime = WallClock::time_point;

// "20130524T000000Z"
std::string compact_time(DateTime time);
// "Fri, 24 May 2013 00:00:00 GMT"
std::string http_time(DateTime time);

// RFC 3339: "2013-05-24T00:00:00Z", also with a fraction or an offset.
std::optional<DateTime> parse_iso_time(const std::string& text);
std::optional<DateTime> parse_http_time(const std::string& text);

}  // namespace headrace
