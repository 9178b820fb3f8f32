# Built by `pip install`, which puts everything else under the environment's prefix.
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE offramp-api)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
# From <prefix>/lib/python3.x/site-packages/offramp, where that `lib` may be `lib64`.
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/../../../../lib
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
install(TARGETS _core DESTINATION ${SKBUILD_PLATLIB_DIR}/offramp)
file(GLOB nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_license} DESTINATION share/doc/offramp/licenses RENAME nanobind)
