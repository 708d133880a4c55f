emulator_dep = declare_dependency(
  link_with: static_library('emulators', 'accelerator.c', 'faulty.c', dependencies: support_dep),
  dependencies: support_dep)

if have_opencl
  subdir('opencl')
  subdir('gemx')
  subdir('ti')
  alias_target('emulators', ti_emulator, gemx_emulator)
endif
