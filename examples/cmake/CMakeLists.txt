cmake_minimum_required(VERSION 3.22)
project(primes C CXX)

add_library(divisors SHARED divisors.c)
set_target_properties(divisors PROPERTIES VERSION 1.0.0 SOVERSION 1)
add_executable(primes primes.cpp)
target_link_libraries(primes PRIVATE divisors)

# In your own project, `cargo instrument generate cmake DIR` writes these rules and prints this line.
include(../../rules/cmake/CargoInstrument.cmake)

instrument_target(primes CONFIG instrument.toml)
instrument_target(divisors FUNCTIONS has_divisor)

enable_testing()
add_test(NAME primes_counted COMMAND primes_instrumented)
install(PROGRAMS "${primes_instrumented_FILE}" TYPE BIN)
