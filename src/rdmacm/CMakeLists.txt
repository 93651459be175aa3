find_library(SYSTEM_IBVERBS ibverbs REQUIRED)

# Linked against the system's libibverbs, so that it loads over either that or ours.
verbena_preload(rdmacm verbena_cma verbena_paths ${SYSTEM_IBVERBS})
if(EXISTS ${PROJECT_SOURCE_DIR}/src/rsocket/CMakeLists.txt)
  target_link_libraries(rdmacm PRIVATE verbena_rsocket)
endif()

# `--device kernel` searches this folder, which leaves libibverbs to the system.
set(kernel_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/kernel)
file(MAKE_DIRECTORY ${kernel_folder})
file(CREATE_LINK ../librdmacm.so.1 ${kernel_folder}/librdmacm.so.1 SYMBOLIC)
file(CREATE_LINK ../librdmacm.so.1 ${kernel_folder}/librdmacm.so SYMBOLIC)
