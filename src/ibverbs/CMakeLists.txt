# Providers such as libmlx5 import libibverbs' private symbols under a version that changes with
# rdma-core. An unversioned definition satisfies any version that the library declares.
file(READ ibverbs.map exports)
foreach(number RANGE 25 99)
  string(APPEND exports "IBVERBS_PRIVATE_${number} {};\n")
endforeach()
file(CONFIGURE OUTPUT ibverbs.map CONTENT "${exports}" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ibverbs.map)

verbena_preload(ibverbs verbena_engine)
