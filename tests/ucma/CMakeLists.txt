# librdmacm over a stand-in for the kernel, for what no driver in the guest can show.
verbena_unit_test(ucma rdmacm verbena_paths)
# A folder with no path daemon in it, whatever runs on this machine.
set_tests_properties(ucma PROPERTIES ENVIRONMENT VERBENA_ACM_DIR=${CMAKE_CURRENT_BINARY_DIR})
