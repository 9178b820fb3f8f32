# Assembled into each object whose source requires unified_shared_memory or a similar feature. The
# name is gcc::unified_memory_section, and R keeps it under --gc-sections.
	.pushsection .offramp.unified_memory, "aR"
	.byte 1
	.popsection
