verbena_sources(sources)
add_executable(verbena-self-test ${sources})
# Like any user's program, it links to the system's libraries and is given ours when it runs.
target_link_libraries(verbena-self-test PRIVATE verbena_base -lrdmacm -libverbs)
verbena_link_statically(verbena-self-test libstdc++)
set_target_properties(verbena-self-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
