verbena_sources(sources)
# nlohmann-json is slow to compile, so its users are kept together and optimised less.
set(json_users acm_output.cpp doctor.cpp listing_output.cpp)
list(TRANSFORM json_users PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM sources ${json_users})
add_library(verbena_json_output OBJECT ${json_users})
target_link_libraries(verbena_json_output PRIVATE verbena_base)
target_compile_options(verbena_json_output PRIVATE -O1)

add_executable(verbena ${sources})
target_link_libraries(verbena PRIVATE verbena_json_output)
target_link_libraries(verbena PRIVATE verbena_node verbena_paths verbena_report verbena_verbs
                      verbena_fault verbena_capture)
# Loading libstdc++ would take as long as everything else that `verbena run` does.
verbena_link_statically(verbena libstdc++ libgcc)
if(VERBENA_SANITIZE)
  target_compile_definitions(verbena PRIVATE VERBENA_SANITIZER_RUNTIME="${VERBENA_SANITIZER_RUNTIME}")
endif()
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_dependencies(verbena verbena-self-test verbena-watcher)
add_dependencies(verbena verbena-acm)
foreach(library ibverbs rdmacm)
  if(TARGET ${library})
    add_dependencies(verbena ${library})
  endif()
endforeach()

# The build folder is laid out like an installation.
set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share}/man/man1 ${share}/bash-completion/completions
     ${share}/zsh/vendor-completions ${share}/fish/vendor_completions.d)
add_custom_command(
  TARGET verbena POST_BUILD
  COMMAND verbena manual ${share}/man/man1
  COMMAND verbena completion bash > ${share}/bash-completion/completions/verbena
  COMMAND verbena completion zsh > ${share}/zsh/vendor-completions/_verbena
  COMMAND verbena completion fish > ${share}/fish/vendor_completions.d/verbena.fish
  VERBATIM)

install(TARGETS verbena DESTINATION bin)
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} DESTINATION lib
        FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                         WORLD_READ WORLD_EXECUTE)
install(DIRECTORY ${share} DESTINATION .)
