# -DVERBENA_SANITIZE=address or thread instruments everything. `./dev sanitize` uses it.
set(VERBENA_SANITIZE "" CACHE STRING "A sanitizer to build with: address (with undefined) or thread")
if(NOT VERBENA_SANITIZE)
  return()
endif()

if(VERBENA_SANITIZE STREQUAL address)
  # A C program may pass any number for an enumeration, and newer ones than our headers know.
  # The vptr check needs a pipe, and misfires when a test has used up the descriptors.
  set(flags -fsanitize=address,undefined -fno-sanitize=enum,vptr -fno-sanitize-recover=undefined)
  set(runtime libasan.so)
elseif(VERBENA_SANITIZE STREQUAL thread)
  # GCC warns of each fence, since ThreadSanitizer ignores them. That can only add reports.
  set(flags -fsanitize=thread -Wno-tsan)
  set(runtime libtsan.so)
else()
  message(FATAL_ERROR "VERBENA_SANITIZE is \"${VERBENA_SANITIZE}\", not address or thread")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
# Instrumentation makes GCC's flow warnings misfire. The ordinary build keeps them as errors.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags};-Wno-error>")
add_link_options("$<$<LINK_LANGUAGE:CXX>:${flags}>")

# `verbena run` preloads this, since Debian's programs are not linked with it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${runtime}
                OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${runtime} VERBENA_SANITIZER_RUNTIME)
