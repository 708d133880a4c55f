# It has its own hidden copy of the engine, for the arithmetic.
ti_emulator = shared_module('ti-opencl', 'arithmetic.c', 'board.c', 'cmem.c', 'compiler.c',
  'firmware.c', 'tensors.c', dependencies: [board_dep, engine_dep],
  link_args: '-Wl,--exclude-libs,libtidlinfer-engine.a', gnu_symbol_visibility: 'hidden')
ti_variables = {'TIDLINFER_TI_OPENCL': ti_emulator.full_path()}

ti_rig_dep = declare_dependency(dependencies: support_dep,
  link_with: static_library('ti-rig', 'rig.c', dependencies: support_dep,
                            c_args: '-DTI_EMULATOR="@0@"'.format(ti_emulator.full_path())))
