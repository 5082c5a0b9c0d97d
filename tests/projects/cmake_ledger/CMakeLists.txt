cmake_minimum_required(VERSION 3.16)
project(ledger CXX)

set(CMAKE_CXX_STANDARD 17)
option(LEDGER_PCH "Precompile the library's header" OFF)

add_library(ledger STATIC src/ledger.cpp src/parse.cpp)
target_include_directories(ledger PUBLIC include)
target_compile_definitions(ledger PUBLIC "LEDGER_TITLE=\"General ledger\"")
if(LEDGER_PCH)
  target_precompile_headers(ledger PRIVATE include/ledger.h)
endif()

enable_testing()
add_subdirectory(check)
