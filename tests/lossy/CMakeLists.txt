verbena_unit_test(lossy verbena_transport)
# It moves hundreds of megabytes.
target_compile_options(lossy_test PRIVATE -O1)
