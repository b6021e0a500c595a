# Runs a project's CTest suite on instrumented code, with no change to the project:
#
#   cmake -B build -DCMAKE_PROJECT_INCLUDE=<this file>    or, where the rules are included, -DCARGO_INSTRUMENT_TESTS=ON
#   cmake --build build && ctest --test-dir build
#   cmake --build build --target instrument_report
#
# Each program and shared library is rewritten in place as it is linked. A copy would not do: tests also reach them
# through RPATHs, scripts and paths that are compiled in.

include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/CargoInstrument.cmake")
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

if(NOT CMAKE_GENERATOR MATCHES "Ninja|Makefiles")
  message(FATAL_ERROR "CargoInstrumentTests needs a Ninja or Makefile generator")
endif()
set(CARGO_INSTRUMENT_TESTS_OPTIONS "" CACHE STRING
  "The arguments of instrument_target for targets that have no such call, as in PROBE;lines")
set(CARGO_INSTRUMENT_REPORT_FLAGS "" CACHE STRING
  "The flags that instrument_report gives `cargo instrument report`, as in -o;lcov.info")

# Part of instrument_target, whose variables it reads. The first call for a target decides.
function(_cargo_instrument_after_link)
  if(NOT TARGET "${target}")
    return()
  endif()
  get_target_property(type "${target}" TYPE)
  get_target_property(imported "${target}" IMPORTED)
  get_target_property(done "${target}" CARGO_INSTRUMENT_AFTER_LINK)
  if(done OR imported OR NOT type MATCHES "^(EXECUTABLE|(SHARED|MODULE)_LIBRARY)$")
    return()
  endif()
  get_target_property(aliased "${target}" ALIASED_TARGET)
  if(aliased)
    set(target "${aliased}")
  endif()

  set(folder "${CMAKE_BINARY_DIR}/CMakeFiles/CargoInstrumentTests")
  file(CONFIGURE OUTPUT "${folder}/link.sh" @ONLY CONTENT [[
# Usage: link.sh CMAKE SCRIPT LINKER ARGUMENTS...
cmake=$1 script=$2
shift 2
"$@" || exit
for argument; do
  [ "$previous" != -o ] || linked=$argument
  previous=$argument
done
[ -z "$linked" ] || exec "$cmake" "-Dlinked=$linked" -P "$script"
]])
  file(CONFIGURE OUTPUT "${folder}/${target}.cmake" @ONLY CONTENT [[
execute_process(COMMAND [==[@CARGO_INSTRUMENT_EXECUTABLE@]==] rewrite -q "${linked}" -o "${linked}" --for-tests
@flags@  RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  file(REMOVE "${linked}")
  message(FATAL_ERROR "cargo-instrument could not rewrite ${linked}: ${status}")
endif()
]])
  # Unlike a POST_BUILD command, this can be set from another directory. Unlike <LANG>_LINKER_LAUNCHER, it covers Fortran.
  set_target_properties("${target}" PROPERTIES CARGO_INSTRUMENT_AFTER_LINK ON
    RULE_LAUNCH_LINK "sh \"${folder}/link.sh\" \"${CMAKE_COMMAND}\" \"${folder}/${target}.cmake\"")
  set_property(TARGET "${target}" APPEND PROPERTY LINK_DEPENDS
    "${CARGO_INSTRUMENT_EXECUTABLE}" "${folder}/${target}.cmake" ${named_files})
endfunction()

# Runs once the whole project is known.
function(_cargo_instrument_tests)
  # CTest reads this as it starts. A run's folder appears only with its first profile, so `ctest -N` changes nothing.
  set(runs "${CMAKE_BINARY_DIR}/instrument/runs")
  set(start "${CMAKE_BINARY_DIR}/CMakeFiles/CargoInstrumentTests/start.ctest")
  set(find_last [[
file(GLOB runs RELATIVE [==[@runs@]==] [==[@runs@/*]==])
list(SORT runs COMPARE NATURAL)
list(POP_BACK runs last)
]])
  string(CONCAT script "${find_last}" [[
if(NOT DEFINED ENV{INSTRUMENT_PROFILE_DIR})
  foreach(run IN LISTS runs)
    file(REMOVE_RECURSE "@runs@/${run}")
  endforeach()
  file(MAKE_DIRECTORY "@runs@")
  math(EXPR next "0${last} + 1")
  set(ENV{INSTRUMENT_PROFILE_DIR} "@runs@/${next}")
endif()
]])
  file(CONFIGURE OUTPUT "${start}" @ONLY CONTENT "${script}")

  set(_cargo_instrument_wants_no_copy ON)
  set(directories "${CMAKE_SOURCE_DIR}")
  while(directories)
    list(POP_FRONT directories directory)
    get_property(below DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
    list(APPEND directories ${below})
    set_property(DIRECTORY "${directory}" APPEND PROPERTY TEST_INCLUDE_FILES "${start}")
    get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_target_property(type "${target}" TYPE)
      if(NOT type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
        # Source lines come from DWARF. It changes no optimisation setting.
        target_compile_options("${target}" PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX,Fortran>:-g>")
        instrument_target("${target}" ${CARGO_INSTRUMENT_TESTS_OPTIONS})
      endif()
    endforeach()
  endwhile()

  set(flags "")
  foreach(flag IN LISTS CARGO_INSTRUMENT_REPORT_FLAGS)
    _cargo_instrument_add_flag("${flag}")
  endforeach()
  string(CONCAT script "${find_last}" [[
if(NOT last)
  message(FATAL_ERROR "No test has left a profile. Run ctest first.")
endif()
set(report [==[@CARGO_INSTRUMENT_EXECUTABLE@]==] report "@runs@/${last}")
file(REMOVE instrument/lcov.info)
execute_process(COMMAND ${report} -o instrument/report.html COMMAND_ERROR_IS_FATAL ANY)
# Only profiles of `lines` have this form.
execute_process(COMMAND ${report} -o instrument/lcov.info ERROR_QUIET)
execute_process(COMMAND ${report}
@flags@  COMMAND_ERROR_IS_FATAL ANY)
]])
  set(report "${CMAKE_BINARY_DIR}/CMakeFiles/CargoInstrumentTests/report.script")
  file(CONFIGURE OUTPUT "${report}" @ONLY CONTENT "${script}")
  add_custom_target(instrument_report COMMAND "${CMAKE_COMMAND}" -P "${report}" USES_TERMINAL VERBATIM)
  install(CODE [[message(WARNING "This build is for tests: the programs and libraries that it installs are instrumented.")]])
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _cargo_instrument_tests)

cmake_policy(POP)
