# Benchmarks link to the system's libraries, and meet ours through `verbena run`.
find_library(SYSTEM_RDMACM rdmacm REQUIRED)
find_library(SYSTEM_IBVERBS ibverbs REQUIRED)

add_executable(connection_rate connection_rate.cpp)
target_link_libraries(connection_rate PRIVATE ${SYSTEM_RDMACM} ${SYSTEM_IBVERBS})
set_target_properties(connection_rate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(acm_load acm_load.cpp)
target_link_libraries(acm_load PRIVATE verbena_paths)
set_target_properties(acm_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
