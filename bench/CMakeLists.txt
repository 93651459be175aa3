# Benchmarks link to the system's libraries, and meet ours through `verbena run`.
find_library(SYSTEM_RDMACM rdmacm REQUIRED)
find_library(SYSTEM_IBVERBS ibverbs REQUIRED)

foreach(program connection_rate costs)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE ${SYSTEM_RDMACM} ${SYSTEM_IBVERBS})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()

add_executable(acm_load acm_load.cpp)
target_link_libraries(acm_load PRIVATE verbena_paths)
set_target_properties(acm_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
