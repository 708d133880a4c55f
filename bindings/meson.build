# This is not under gst/, where GStreamer would take the library for a plugin.
if gst_video_dep.found()
  gst_core_dep = dependency('gstreamer-1.0')
  frame_lib = shared_library('tidlinfer-gst', 'frame.c', dependencies: meta_dep,
    gnu_symbol_visibility: 'hidden', version: meson.project_version(), install: true,
    install_rpath: '$ORIGIN')
  frame_dep = declare_dependency(link_with: frame_lib, include_directories: '.',
                                 dependencies: [tidlinfer_dep, gst_core_dep])
  install_headers('tidlinfer/gst.h', subdir: 'tidlinfer-1.0/tidlinfer')
  import('pkgconfig').generate(frame_lib, filebase: 'tidlinfer-gst-1.0',
    description: 'Reads what tidlinfer found from GStreamer buffers',
    requires: [tidlinfer_lib, 'gstreamer-1.0'])
endif

if get_option('python')
  subdir('python')
endif

# The scanner runs the libraries, which it cannot do across machines or under a sanitizer.
introspection = get_option('introspection').disable_auto_if(
  meson.is_cross_build() or get_option('b_sanitize') != 'none')
typelibs = []
typelib_dir = meson.current_build_dir()
if not (find_program('g-ir-scanner', required: introspection).found() and
        dependency('gobject-introspection-1.0', required: introspection).found())
  subdir_done()
endif

library_headers = []
foreach name : ['common', 'description', 'image', 'model', 'options', 'pool', 'result', 'stream',
                'tensor', 'tuner']
  library_headers += files('../lib/include/tidlinfer' / name + '.h')
endforeach

gnome = import('gnome')
library_gir = gnome.generate_gir(tidlinfer_lib, sources: library_headers,
  namespace: 'TidlInfer', nsversion: '1.0', symbol_prefix: 'tidlinfer',
  includes: 'GObject-2.0', header: 'tidlinfer/tidlinfer.h', export_packages: 'tidlinfer-1.0',
  include_directories: public_include, extra_args: '--quiet', fatal_warnings: get_option('werror'),
  install: true)
typelibs += library_gir[1]

if gst_video_dep.found()
  typelibs += gnome.generate_gir(frame_lib, sources: 'tidlinfer/gst.h',
    namespace: 'TidlInferGst', nsversion: '1.0', symbol_prefix: 'tidlinfer_gst',
    includes: ['Gst-1.0', library_gir[0]], header: 'tidlinfer/gst.h',
    export_packages: 'tidlinfer-gst-1.0', dependencies: [tidlinfer_dep, gst_core_dep],
    extra_args: '--quiet', fatal_warnings: get_option('werror'), install: true)[1]
endif

bindings_env = environment()
bindings_env.prepend('GI_TYPELIB_PATH', typelib_dir)
meson.add_devenv(bindings_env)
