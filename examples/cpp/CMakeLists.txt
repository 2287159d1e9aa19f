cmake_minimum_required(VERSION 3.22)
project(mean_color LANGUAGES CXX)

find_package(headrace 0.1 REQUIRED)

add_executable(mean_color mean_color.cpp)
target_link_libraries(mean_color PRIVATE headrace::headrace)
