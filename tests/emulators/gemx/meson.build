# The build's folder here is laid out like XRT's, for XILINX_XRT, and holds an image too.
gemx_engine = static_library('gemx-engine', 'engine.c', include_directories: support_include,
                             dependencies: gio_dep, gnu_symbol_visibility: 'hidden', pic: true)
gemx_board_source = files('board.c')
subdir('lib')

gemx_config = configure_file(input: 'config_info.dat', output: 'config_info.dat', copy: true)
gemx_xclbin = custom_target('gemx.xclbin', input: ['make_xclbin.py', gemx_config],
  output: 'gemx.xclbin', command: [find_program('python3', native: true), '@INPUT@', '@OUTPUT@'],
  build_by_default: true)

gemx_emulator = [gemx_board, gemx_xclbin]
gemx_variables = {
  'XILINX_XRT': meson.current_build_dir(),
  'TIDLINFER_XCLBIN': gemx_xclbin.full_path(),
}
