gemx_board = shared_module('xilinxopencl', gemx_board_source, name_suffix: 'so.2',
  link_with: gemx_engine, dependencies: board_dep, gnu_symbol_visibility: 'hidden')
# Only its presence is checked.
configure_file(output: 'libxrt_core.so.2', configuration: {})
