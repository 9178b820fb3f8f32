offramp_add_shared(offramp-engine MODULE USES offramp_intercept offramp_job offramp_plan)
file(GLOB scalapack_sources CONFIGURE_DEPENDS scalapack/*.cpp)
target_sources(offramp-engine PRIVATE ${scalapack_sources})
target_compile_options(offramp-engine PRIVATE -Os)  # it only places calls; the loops are in offload/
target_link_options(offramp-engine PRIVATE LINKER:--wrap=dl_iterate_phdr)  # see unwinding.cpp
