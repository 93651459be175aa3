verbena_sources(sources)
add_executable(verbena ${sources})
target_link_libraries(verbena PRIVATE verbena_node verbena_paths verbena_report)
# Loading libstdc++ would take as long as everything else that `verbena run` does.
target_link_options(verbena PRIVATE -static-libstdc++ -static-libgcc)
set_source_files_properties(acm_output.cpp parser.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_dependencies(verbena verbena-watcher)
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
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} DESTINATION lib USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${share} DESTINATION .)
