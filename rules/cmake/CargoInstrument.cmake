# Adds a target that rewrites another's binary with `cargo instrument rewrite`.
#
#   instrument_target(<target> [CONFIG <file>]
#     [PROBE count|lines|log|hooks|trace|time] [FUNCTIONS <glob>...] [EXCLUDE <glob>...] [LABEL <name> <glob>...]...
#     [FUNCTIONS_FILE <file>] [HOT_ONLY <profile>] [MIN_SIZE <bytes>] [LABELS_IN_DATA [<bool>]]
#     [BASELINE <file>] [NAMES <file>] [TRACE_LIMIT <size>] [TRACE_KEEP first|last] [TRACE_MIN <duration>]
#     [LOGGER_MODULE <module>] [LOGGER_NAME <name>]
#     [HOOKS_MODULE <module>] [HOOKS_ENTER <name>] [HOOKS_EXIT <name>] [PROFILE_PER process|build]
#     [EMBED_NAMES <bool>] [COLLECT_URL <url>] [SAVE loader|wasi] [SOURCE_ROOT <folder>] [STRICT]
#     [NAME <name>] [OUTPUT_DIRECTORY <folder>] [EXCLUDE_FROM_ALL])
#
# The new target is <target>_instrumented, and the variable <target>_instrumented_FILE is its output.
#
# Adds a target, <target>_shrunk, that makes a smaller download of a wasm module with `cargo instrument shrink`.
#
#   shrink_target(<target> [CONFIG <file>] [PROFILE <file or folder>...] [UNUSED defer|trap] [BY function|label]
#     [KEEP <glob>...] [SYMBOLS <file or folder>...] [LABEL <name> <glob>...]... [FUNCTIONS_FILE <file>] [NAMES <file>]
#     [STRICT] [NAME <name>] [OUTPUT_DIRECTORY <folder>] [EXCLUDE_FROM_ALL])
#
# -DCARGO_INSTRUMENT_TESTS=ON runs the project's own tests on instrumented code: see CargoInstrumentTests.cmake.

include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.22)
  message(FATAL_ERROR "CargoInstrument needs CMake 3.22 or later")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

find_program(CARGO_INSTRUMENT_EXECUTABLE cargo-instrument NO_CMAKE_FIND_ROOT_PATH
  DOC "The cargo-instrument that rewrites binaries")

function(instrument_target target)
  set(rule instrument_target)
  set(switches STRICT EXCLUDE_FROM_ALL LABELS_IN_DATA EMBED_NAMES)
  set(lists FUNCTIONS EXCLUDE LABEL)
  set(paths CONFIG FUNCTIONS_FILE HOT_ONLY BASELINE NAMES)
  set(words PROBE MIN_SIZE TRACE_LIMIT TRACE_KEEP TRACE_MIN LOGGER_MODULE LOGGER_NAME
    HOOKS_MODULE HOOKS_ENTER HOOKS_EXIT PROFILE_PER COLLECT_URL SAVE SOURCE_ROOT)
  string(REPLACE "::" "_" name "${target}_instrumented")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/instrumented")
  _cargo_instrument_read_arguments()

  _cargo_instrument_add_flag("--default-source-root=${CMAKE_SOURCE_DIR}")
  if(COMMAND _cargo_instrument_after_link)
    _cargo_instrument_after_link()
  endif()
  if(NOT _cargo_instrument_wants_no_copy)
    _cargo_instrument_add_target()
    set(${name}_FILE "${output}" PARENT_SCOPE)
  endif()
endfunction()

function(shrink_target target)
  set(rule shrink_target)
  set(switches STRICT EXCLUDE_FROM_ALL)
  set(lists PROFILE SYMBOLS KEEP LABEL)
  set(paths CONFIG FUNCTIONS_FILE NAMES)
  set(words UNUSED BY)
  string(REPLACE "::" "_" name "${target}_shrunk")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/shrunk")
  _cargo_instrument_read_arguments()
  _cargo_instrument_add_target()
  set(${name}_FILE "${output}" PARENT_SCOPE)
endfunction()

# What follows are parts of those two, and read their variables. `values` holds the names of the variables that hold the
# values of `keyword`.

# Being a macro, this sees the arguments of the function that calls it.
macro(_cargo_instrument_read_arguments)
  if(NOT EXISTS "${CARGO_INSTRUMENT_EXECUTABLE}")
    message(FATAL_ERROR "${rule}: cargo-instrument was not found. "
      "Put it on PATH, or set CARGO_INSTRUMENT_EXECUTABLE to its full path.")
  endif()

  set(keywords ${switches} ${lists} ${paths} ${words} NAME OUTPUT_DIRECTORY)

  set(all ALL)
  set(flags "")
  set(named_files "")

  # Each keyword is read with the values that follow it. They never enter a list, where `;` and `[` would not survive.
  set(next 1)
  while(next LESS ARGC)
    set(keyword "${ARGV${next}}")
    if(NOT keyword IN_LIST keywords)
      _cargo_instrument_unknown("${keyword}" "")
    endif()
    set(values "")
    math(EXPR next "${next} + 1")
    while(next LESS ARGC AND NOT "${ARGV${next}}" IN_LIST keywords)
      set(value${next} "${ARGV${next}}")
      list(APPEND values value${next})
      math(EXPR next "${next} + 1")
    endwhile()

    if(keyword MATCHES "^(PROFILE|SYMBOLS)$")
      _cargo_instrument_add_files()
    elseif(keyword IN_LIST lists)
      _cargo_instrument_add_patterns()
    else()
      _cargo_instrument_add_setting()
    endif()
  endwhile()
endmacro()

function(_cargo_instrument_unknown argument advice)
  list(JOIN keywords " " known)
  message(FATAL_ERROR "${rule}: unknown argument `${argument}`. ${advice}The keywords are: ${known}")
endfunction()

# Appends to `flags`, which is CMake code, an argument that neither CMake nor a shell will interpret.
function(_cargo_instrument_add_flag flag)
  set(fence "=")
  while("${flag}]" MATCHES "]${fence}]")
    string(APPEND fence "=")
  endwhile()
  set(flags "${flags}  [${fence}[${flag}]${fence}]\n" PARENT_SCOPE)
endfunction()

function(_cargo_instrument_add_files)
  if(NOT values)
    message(FATAL_ERROR "${rule}: ${keyword} needs a value")
  endif()
  string(TOLOWER "--${keyword}" flag)
  foreach(value IN LISTS values)
    cmake_path(ABSOLUTE_PATH ${value} NORMALIZE OUTPUT_VARIABLE file)
    _cargo_instrument_add_flag("${flag}=${file}")
    list(APPEND named_files "${file}")
  endforeach()
  set(flags "${flags}" PARENT_SCOPE)
  set(named_files "${named_files}" PARENT_SCOPE)
endfunction()

function(_cargo_instrument_add_patterns)
  if(keyword STREQUAL "LABEL")
    # Either a name and its patterns, or NAME=GLOB as on the command line.
    set(prefix "--label=")
    if(values)
      list(GET values 0 first)
      if(NOT "${${first}}" MATCHES "=")
        string(APPEND prefix "${${first}}=")
        list(POP_FRONT values)
      endif()
    endif()
    if(NOT values)
      message(FATAL_ERROR "${rule}: LABEL takes a name and at least one pattern")
    endif()
  elseif(keyword STREQUAL "EXCLUDE")
    set(prefix "--exclude-functions=")
  elseif(keyword STREQUAL "KEEP")
    set(prefix "--keep=")
  else()
    set(prefix "--functions=")
  endif()

  if(NOT values)
    _cargo_instrument_add_flag("${prefix}")
  endif()
  foreach(value IN LISTS values)
    # Otherwise a misspelt keyword would pass for one more pattern.
    if("${${value}}" MATCHES "^([A-Z])([A-Z]+(_[A-Z]+)*)$")
      _cargo_instrument_unknown("${${value}}" "If it is a function, write \"[${CMAKE_MATCH_1}]${CMAKE_MATCH_2}\". ")
    endif()
    _cargo_instrument_add_flag("${prefix}${${value}}")
  endforeach()
  set(flags "${flags}" PARENT_SCOPE)
endfunction()

function(_cargo_instrument_add_setting)
  set(value "")
  if(values AND NOT keyword MATCHES "^(STRICT|EXCLUDE_FROM_ALL)$")
    list(POP_FRONT values first)
    set(value "${${first}}")
  elseif(NOT keyword IN_LIST switches)
    message(FATAL_ERROR "${rule}: ${keyword} needs a value")
  endif()
  foreach(extra IN LISTS values)
    _cargo_instrument_unknown("${${extra}}" "")
  endforeach()

  string(TOLOWER "--${keyword}" flag)
  string(REPLACE "_" "-" flag "${flag}")
  if(keyword STREQUAL "NAME")
    set(name "${value}" PARENT_SCOPE)
  elseif(keyword STREQUAL "OUTPUT_DIRECTORY")
    cmake_path(ABSOLUTE_PATH value BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
    set(folder "${value}" PARENT_SCOPE)
  elseif(keyword STREQUAL "EXCLUDE_FROM_ALL")
    set(all "" PARENT_SCOPE)
  elseif(keyword STREQUAL "STRICT")
    _cargo_instrument_add_flag("${flag}")
  elseif(keyword MATCHES "^(LABELS_IN_DATA|EMBED_NAMES)$")
    string(TOUPPER "${value}" truth)
    if(truth MATCHES "^(1|ON|YES|TRUE)?$")
      _cargo_instrument_add_flag("${flag}=true")
    elseif(truth MATCHES "^(0|OFF|NO|FALSE)$")
      _cargo_instrument_add_flag("${flag}=false")
    else()
      _cargo_instrument_unknown("${value}" "")
    endif()
  elseif(keyword STREQUAL "PROBE" AND NOT value MATCHES "^(count|lines|log|hooks|trace|time)$")
    message(FATAL_ERROR "${rule}: PROBE is count, lines, log, hooks, trace or time, not `${value}`")
  elseif(keyword STREQUAL "SOURCE_ROOT")
    cmake_path(ABSOLUTE_PATH value NORMALIZE)
    _cargo_instrument_add_flag("${flag}=${value}")
  elseif(keyword IN_LIST paths)
    cmake_path(ABSOLUTE_PATH value NORMALIZE)
    string(REPLACE "--config" "--instrument-config" flag "${flag}")
    _cargo_instrument_add_flag("${flag}=${value}")
    set(named_files ${named_files} "${value}" PARENT_SCOPE)
  else()
    _cargo_instrument_add_flag("${flag}=${value}")
  endif()
  set(flags "${flags}" PARENT_SCOPE)
endfunction()

# add_test resolves only the names of executable targets. CTest looks for any other command in the test's working
# directory and on PATH, so a folder with nothing but our links goes at the end of its PATH.
function(_cargo_instrument_show_programs_to_ctest)
  set(script "${CMAKE_BINARY_DIR}/CMakeFiles/CargoInstrumentPrograms.cmake")
  file(CONFIGURE OUTPUT "${script}" @ONLY CONTENT [[
set(programs "${CMAKE_CURRENT_LIST_DIR}/CargoInstrumentPrograms")
if(CMAKE_HOST_UNIX)
  set(ENV{PATH} "$ENV{PATH}:${programs}/${CTEST_CONFIGURATION_TYPE}:${programs}")
endif()
]])
  # CTest may be started in any directory above this one.
  set(directory "${CMAKE_CURRENT_SOURCE_DIR}")
  while(directory)
    get_property(scripts DIRECTORY "${directory}" PROPERTY TEST_INCLUDE_FILES)
    if(NOT script IN_LIST scripts)
      set_property(DIRECTORY "${directory}" APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
    endif()
    get_property(directory DIRECTORY "${directory}" PROPERTY PARENT_DIRECTORY)
  endwhile()
endfunction()

function(_cargo_instrument_add_target)
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "${rule}: there is no target `${target}`")
  endif()
  set(binary "${target}")
  get_target_property(type "${binary}" TYPE)
  # Corrosion gives a cdylib's own name to an interface library.
  if(type STREQUAL "INTERFACE_LIBRARY" AND TARGET "${target}-shared")
    set(binary "${target}-shared")
    set(type SHARED_LIBRARY)
  endif()
  if(NOT type MATCHES "^(EXECUTABLE|(SHARED|MODULE|UNKNOWN)_LIBRARY)$")
    message(FATAL_ERROR "${rule}: `${target}` has the type ${type}. "
      "Only linked code can be rewritten: name the executable or shared library that it goes into.")
  endif()

  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  set(per_config "")
  if(multi_config)
    set(per_config "/$<CONFIG>")
  endif()
  set(output "${folder}${per_config}/$<TARGET_FILE_NAME:${binary}>")

  # Links to the output: a program's under the new target's name, and a library's under its SONAME.
  set(link "")
  set(test_link "")
  set(action rewrite)
  set(doing Instrumenting)
  if(rule STREQUAL "shrink_target")
    set(action shrink)
    set(doing Shrinking)
  elseif(type STREQUAL "EXECUTABLE")
    set(link "${CMAKE_CURRENT_BINARY_DIR}${per_config}/${name}")
    set(test_link "${CMAKE_BINARY_DIR}/CMakeFiles/CargoInstrumentPrograms${per_config}/${name}")
    _cargo_instrument_show_programs_to_ctest()
  elseif(type STREQUAL "SHARED_LIBRARY" AND NOT WIN32)
    set(soname "$<TARGET_SONAME_FILE_NAME:${binary}>")
    set(link "$<$<BOOL:${soname}>:${folder}${per_config}/${soname}>")
  endif()

  # An imported file often has no rule that Ninja knows of, which DEPENDS would need. The depfile names it all the same.
  get_target_property(imported "${binary}" IMPORTED)
  if(NOT imported)
    list(APPEND named_files "$<TARGET_FILE:${binary}>")
  endif()

  # With CARGO_INSTRUMENT_TESTS the target's own file is instrumented, and the linker's is kept beside it.
  set(kept "")
  get_target_property(rewritten "${binary}" CARGO_INSTRUMENT_AFTER_LINK)
  if(rewritten)
    set(kept ".original")
  elseif(action STREQUAL "rewrite")
    set_property(GLOBAL APPEND PROPERTY CARGO_INSTRUMENT_COPIED "${binary}")
  endif()

  # OUTPUT cannot depend on a target's file name, so a stamp stands for the output.
  set(state "CMakeFiles/${name}.rewrite")
  set(stamp "${state}/$<CONFIG>.stamp")
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${state}/rewrite.cmake")
  set(template "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CargoInstrumentRewrite.cmake.in")
  configure_file("${template}" "${script}" @ONLY)
  add_custom_command(
    OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/${stamp}"
    COMMAND "${CMAKE_COMMAND}" "-Dtool=${CARGO_INSTRUMENT_EXECUTABLE}" "-Dinput=$<TARGET_FILE:${binary}>${kept}"
      "-Doutput=${output}" "-Dlink=${link}" "-Dtest_link=${test_link}" "-Dstamp=${stamp}"
      "-Dbuild_tree=${CMAKE_BINARY_DIR}" -P "${script}"
    DEPENDS "${CARGO_INSTRUMENT_EXECUTABLE}" "${script}" ${named_files}
    DEPFILE "${CMAKE_CURRENT_BINARY_DIR}/${stamp}.d"
    COMMENT "${doing} ${target}"
    VERBATIM)
  add_custom_target("${name}" ${all} DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/${stamp}")
  add_dependencies("${name}" "${target}" "${binary}")

  set(written "${output}" .symbols.json .functions.json .labels.json .remap .mjs .rest.wasm)
  list(TRANSFORM written PREPEND "${output}" FOR 1 6)
  list(APPEND written "${link}" "${test_link}")
  set_target_properties("${name}" PROPERTIES INSTRUMENTED_FILE "${output}" ADDITIONAL_CLEAN_FILES "${written}")
  set(output "${output}" PARENT_SCOPE)
endfunction()

# A copy has the original's RPATH, which leads to the original libraries.
function(_cargo_instrument_note_original_libraries)
  get_property(copied GLOBAL PROPERTY CARGO_INSTRUMENT_COPIED)
  list(REMOVE_DUPLICATES copied)
  foreach(program IN LISTS copied)
    set(pending "${program}")
    set(seen "")
    while(NOT pending STREQUAL "")
      list(POP_FRONT pending library)
      string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" library "${library}")
      if(NOT TARGET "${library}" OR library IN_LIST seen)
        continue()
      endif()
      list(APPEND seen "${library}")
      get_property(aliased TARGET "${library}" PROPERTY ALIASED_TARGET)
      get_property(own TARGET "${library}" PROPERTY LINK_LIBRARIES)
      get_property(passed_on TARGET "${library}" PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${aliased} ${own} ${passed_on})
      if(library IN_LIST copied AND NOT library STREQUAL program)
        message(NOTICE "CargoInstrument: the instrumented ${program} loads the original ${library}, unless the folder "
          "of its copy is on LD_LIBRARY_PATH. For tests, -DCARGO_INSTRUMENT_TESTS=ON instruments both where they are.")
      endif()
    endwhile()
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _cargo_instrument_note_original_libraries)

option(CARGO_INSTRUMENT_TESTS "Instrument every program and shared library in place, for the project's tests" OFF)
if(CARGO_INSTRUMENT_TESTS)
  include("${CMAKE_CURRENT_LIST_DIR}/CargoInstrumentTests.cmake")
endif()

cmake_policy(POP)
