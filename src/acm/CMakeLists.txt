# The daemon is a program of its own, so that `verbena run` does not load its shared libraries.
verbena_sources(sources)
list(FILTER sources EXCLUDE REGEX "/(main|plugin_api)\\.cpp$")
add_library(verbena_acm STATIC ${sources})
target_link_libraries(verbena_acm PUBLIC verbena_paths verbena_net -libumad -libverbs -lmnl -lsystemd)
target_compile_definitions(verbena_acm PUBLIC
                           VERBENA_PROVIDER_FOLDER="/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/ibacm")

add_executable(verbena-acm main.cpp plugin_api.cpp)
target_link_libraries(verbena-acm PRIVATE verbena_acm)
verbena_link_statically(verbena-acm libstdc++)
target_link_options(verbena-acm PRIVATE LINKER:--export-dynamic-symbol=acm_*
                    LINKER:--export-dynamic-symbol=ib_any_gid)

install(TARGETS verbena-acm DESTINATION bin)
install(FILES verbena-acm.service verbena-acm.socket DESTINATION lib/systemd/system)
