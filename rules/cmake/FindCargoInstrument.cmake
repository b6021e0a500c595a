# Serves find_package(CargoInstrument) when this folder is on CMAKE_MODULE_PATH.

include("${CMAKE_CURRENT_LIST_DIR}/CargoInstrument.cmake")
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CargoInstrument REQUIRED_VARS CARGO_INSTRUMENT_EXECUTABLE)
