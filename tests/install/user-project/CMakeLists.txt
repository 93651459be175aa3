# Another project, which runs its tests under an installed verbena.
cmake_minimum_required(VERSION 4.4)
project(user LANGUAGES C)
enable_testing()
find_package(verbena 0.1 REQUIRED)

add_executable(list_devices list_devices.c)
target_link_libraries(list_devices ibverbs)
verbena_add_test(NAME target COMMAND list_devices)
set_tests_properties(target PROPERTIES PASS_REGULAR_EXPRESSION "^verbena0\n$")

verbena_add_test(NAME "odd words" COMMAND printf "<%s>" "" "a;b" "c d" "\${e}\"" "]]" NODE)
verbena_add_test(NAME options OPTIONS --keepalive 3s COMMAND sh -c "echo $VERBENA_KEEPALIVE; pwd"
                 WORKING_DIRECTORY /usr)
set_tests_properties(options PROPERTIES PASS_REGULAR_EXPRESSION "^3s\n/usr\n$")

foreach(name a b)
  verbena_add_test(NAME own_${name} COMMAND printenv VERBENA_NODE)
  verbena_add_test(NAME shared_${name} NODE pair COMMAND printenv VERBENA_NODE)
endforeach()
