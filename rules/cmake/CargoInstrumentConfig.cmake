# Serves find_package(CargoInstrument) when this folder is CargoInstrument_DIR or on CMAKE_PREFIX_PATH.

include("${CMAKE_CURRENT_LIST_DIR}/CargoInstrument.cmake")
if(NOT EXISTS "${CARGO_INSTRUMENT_EXECUTABLE}")
  set(CargoInstrument_FOUND FALSE)
  set(CargoInstrument_NOT_FOUND_MESSAGE "Put cargo-instrument on PATH, or set CARGO_INSTRUMENT_EXECUTABLE.")
endif()
