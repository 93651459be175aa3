verbena_layer(base Threads::Threads Boost::headers)
target_compile_definitions(verbena_base PUBLIC VERBENA_VERSION="${PROJECT_VERSION}")
