add_executable(ledger_check main.cpp)
target_link_libraries(ledger_check ledger)
set_target_properties(ledger_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}")
add_test(NAME ledger_check COMMAND ledger_check)
