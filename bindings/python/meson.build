# The wheel. pyproject.toml builds and installs only this.
interpreter = import('python').find_installation()
package_dir = interpreter.get_install_dir(pure: false) / 'tidlinfer'

# With the library's soname, a process that loads the plugin too has one engine.
shared_module('engine', link_whole: engine_lib, dependencies: lib_deps,
  link_args: '-Wl,-soname,libtidlinfer.so.0',
  install: true, install_dir: package_dir, install_tag: 'python-runtime')
executable('tidlinfer-prepare', helper_source, c_args: lib_args, dependencies: engine_dep,
  install: true, install_dir: package_dir, install_tag: 'python-runtime')
interpreter.install_sources(
  'tidlinfer/__init__.py',
  'tidlinfer/_library.py',
  'tidlinfer/_model.py',
  'tidlinfer/_results.py',
  'tidlinfer/py.typed',
  subdir: 'tidlinfer', pure: false)
