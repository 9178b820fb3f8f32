# Assembled into each object in which GCC has resolved kind(host) or kind(nohost) for the host. The
# name is gcc::host_variant_section, and R keeps it under --gc-sections.
	.pushsection .offramp.host_variants, "aR"
	.byte 1
	.popsection
