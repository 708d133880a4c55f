headers = support_dep.partial_dependency(compile_args: true, includes: true)
# The part that does the instructions runs only where the other has found these sets.
x86_instructions = static_library('x86-instructions', 'instruction.c', 'tiles.c', 'vectors.c',
  c_args: ['-mavx2', '-mfma'], dependencies: headers)
x86_emulator_dep = declare_dependency(
  link_whole: static_library('x86-processor', 'processor.c', dependencies: headers),
  link_with: x86_instructions,
  link_args: ['-Wl,--wrap=tdl_read_cpuid', '-Wl,--wrap=tdl_request_tiles'])
