# Objects, not an archive: nothing in librdmacm refers to these entry points.
verbena_sources(sources)
add_library(verbena_rsocket OBJECT ${sources})
target_link_libraries(verbena_rsocket PUBLIC verbena_base verbena_wire verbena_cma)
