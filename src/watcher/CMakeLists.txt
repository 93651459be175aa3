verbena_sources(sources)
add_executable(verbena-watcher ${sources})
target_link_libraries(verbena-watcher PRIVATE verbena_engine)
# It starts with an empty environment, so it cannot count on the user's library path.
verbena_link_statically(verbena-watcher libstdc++ libgcc)
set_target_properties(verbena-watcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
