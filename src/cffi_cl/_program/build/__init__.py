"""From source, SPIR-V or binaries to a built program."""
