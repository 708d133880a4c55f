lib_sources += files(
  'isa.c',
  'orc_memory.c',
  'orc_scope.c',
  'quantize.c',
)
if host_machine.cpu_family() == 'x86_64'
  lib_sources += files('cpuid.c')
endif

# orcc's output is the same for every processor, so a cross build uses the build machine's.
orcc = find_program('orcc', native: true)
foreach output, kind : {'programs.c': '--implementation', 'programs.h': '--header'}
  lib_sources += custom_target(output, input: 'programs.orc', output: output,
                               command: [orcc, kind, '-o', '@OUTPUT@', '@INPUT@'])
endforeach
