# Gives the C sources of `target` the ISO_Fortran_binding.h of the project's Fortran compiler. The C
# compiler may lack that header, or have one with another descriptor layout.
function(offramp_use_fortran_descriptors target)
  get_filename_component(compiler_prefix ${CMAKE_Fortran_COMPILER} REALPATH)
  get_filename_component(compiler_prefix ${compiler_prefix}/../.. ABSOLUTE)
  find_file(OFFRAMP_FORTRAN_BINDING ISO_Fortran_binding.h NO_DEFAULT_PATH REQUIRED
            HINTS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES} ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES}
                  ${compiler_prefix}
            PATH_SUFFIXES include include/flang opt/compiler/include)
  # A copy, because the other headers in its directory are not for this C compiler.
  set(include_directory ${CMAKE_CURRENT_BINARY_DIR}/offramp_fortran_include)
  configure_file(${OFFRAMP_FORTRAN_BINDING} ${include_directory}/ISO_Fortran_binding.h COPYONLY)
  target_include_directories(${target} SYSTEM PRIVATE ${include_directory})
endfunction()
