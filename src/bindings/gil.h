#pragma once

#include <functional>

namespace headrace::bindings {

// Runs `work` without the GIL. Its waits run Python's signal handlers, and so end on Ctrl-C.
void without_gil(const std::function<void()>& work);

}  // namespace headrace::bindings
