emulator_dep = declare_dependency(
  link_with: static_library('emulators', 'accelerator.c', 'faulty.c', dependencies: support_dep),
  dependencies: support_dep)

x86_emulator_dep = []
if host_machine.cpu_family() == 'x86_64'
  subdir('x86')
endif

if have_opencl
  subdir('opencl')
  subdir('gemx')
  subdir('ti')
  alias_target('emulators', ti_emulator, gemx_emulator)
endif
