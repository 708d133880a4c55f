gio_dep = dependency('gio-2.0', version: '>= 2.58')
lib_deps = [gio_dep, dependency('orc-0.4'), dependency('threads'),
            cc.find_library('dl', required: false), cc.find_library('m', required: false)]
public_include = include_directories('include')
internal_include = include_directories('.', 'include')
# TI's images for the AM57x have GLib 2.58.
lib_args = ['-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_58',
            '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_58']

# Each folder adds to these. Only the files of an instruction set are built with its flags, so
# the library loads on any processor.
lib_sources = []
portable_sources = []
sse41_sources = []
avx2_sources = []
avxvnni_sources = []
avx512_sources = []
avx512vnni_sources = []
avx512vbmi_sources = []
avx512bf16_sources = []
neon_sources = []
neonfp16_sources = []
neondot_sources = []
neoni8mm_sources = []

subdir('base')
subdir('simd')
subdir('graph')
subdir('import')
subdir('compile')
subdir('backend')
subdir('vision')
subdir('analytics')
subdir('model')
subdir('device')
subdir('pool')
subdir('tune')
subdir('api')
subdir('check')

# gcc's first scheduling pass moves loads up until the registers run out.
neon_args = cc.get_supported_arguments('-fno-schedule-insns')

instruction_sets = {}
# Those that an older compiler lacks: their sources, their flags, and one of their instructions.
newer_sets = {}
if host_machine.cpu_family() == 'x86_64'
  avx2_args = ['-mavx2', '-mfma', '-mf16c']
  avx512_args = avx2_args + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  instruction_sets = {
    'sse41': [sse41_sources, ['-msse4.1']],
    'avx2': [avx2_sources, avx2_args],
    'avx512': [avx512_sources, avx512_args],
    'avx512vnni': [avx512vnni_sources, avx512_args + ['-mavx512vnni']],
    'avx512vbmi': [avx512vbmi_sources, avx512_args + ['-mavx512vbmi']],
  }
  avx512bf16_args = avx512_args + ['-mavx512vnni', '-mavx512bf16']
  newer_sets = {
    'avxvnni': [avxvnni_sources, avx2_args + ['-mavxvnni'], '{vex} vpdpbusd %ymm0, %ymm1, %ymm2'],
    'avx512bf16': [avx512bf16_sources, avx512bf16_args, 'vdpbf16ps %zmm0, %zmm1, %zmm2'],
    # Its kernels are assembly within those of AVX-512.
    'amx': [[], avx512bf16_args, 'tilerelease'],
  }
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets = {
    'neon': [neon_sources, neon_args],
    'neondot': [neondot_sources, neon_args + ['-march=armv8.2-a+dotprod']],
  }
  newer_sets = {
    'neonfp16': [neonfp16_sources, neon_args + ['-march=armv8.2-a+fp16'],
                 'fmla v0.8h, v1.8h, v2.8h'],
    'neoni8mm': [neoni8mm_sources, neon_args + ['-march=armv8.2-a+dotprod+i8mm'],
                 'usmmla v0.4s, v1.16b, v2.16b'],
  }
elif cc.get_define('__ARM_PCS_VFP') != '' and cc.get_define('__ARM_ARCH').to_int() >= 7
  # ARMv7's NEON flushes denormals, so gcc puts float operators on it only as "unsafe math". The
  # other flags take back the liberties that come with that.
  neon_args += ['-mfpu=neon', '-funsafe-math-optimizations', '-fno-associative-math',
                '-fno-reciprocal-math', '-fsigned-zeros', '-ftrapping-math']
  instruction_sets = {'neon': [neon_sources, neon_args]}
endif

built_isas = configuration_data()
foreach isa : ['avxvnni', 'avx512bf16', 'amx', 'neonfp16', 'neoni8mm']
  built = isa in newer_sets and cc.compiles(
    'void f(void) { __asm__("' + newer_sets[isa][2] + '"); }', args: newer_sets[isa][1], name: isa)
  built_isas.set10('TDL_BUILT_' + isa.to_upper(), built)
  instruction_sets += built ? {isa: newer_sets[isa]} : {}
endforeach
configure_file(output: 'built_isas.h', configuration: built_isas)

instruction_sets += {'portable': [portable_sources, []]}

# A kernel reads past its input and ignores what it finds. That may be what another core of its
# gang is writing, which ThreadSanitizer would report.
kernel_args = lib_args + (get_option('b_sanitize') == 'thread' ? ['-fno-sanitize=thread'] : [])
# Counting a vector kernel's branches would slow a fuzzer and teach it nothing.
is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
kernel_args += is_fuzzing ? ['-fno-sanitize=fuzzer-no-link'] : []
# Telling a debugger where unrolled loops' variables are would nearly double the time to compile them.
kernel_args += cc.get_supported_arguments('-fno-var-tracking')
kernel_libs = []
foreach isa, parts : instruction_sets
  if parts[0].length() > 0
    kernel_libs += static_library('tidlinfer-' + isa, parts[0], c_args: kernel_args + parts[1],
      include_directories: internal_include, dependencies: lib_deps,
      gnu_symbol_visibility: 'hidden', pic: true)
  endif
endforeach

# Tests link this, to reach what the shared library hides.
engine_lib = static_library('tidlinfer-engine', lib_sources, model_resources, c_args: lib_args,
  include_directories: internal_include, dependencies: lib_deps, link_whole: kernel_libs,
  c_pch: 'pch/glib_pch.h', gnu_symbol_visibility: 'hidden', pic: true)
engine_dep = declare_dependency(link_with: engine_lib, include_directories: internal_include,
                                dependencies: lib_deps)

tidlinfer_lib = shared_library('tidlinfer', link_whole: engine_lib, dependencies: lib_deps,
  version: meson.project_version(), install: true)
tidlinfer_dep = declare_dependency(link_with: tidlinfer_lib, include_directories: public_include,
                                   dependencies: gio_dep)

# lib/device/helper.c looks for it beside the library, and in the library's private folder.
helper_source = files('device/helper_main.c')
if have_opencl
  helper = executable('tidlinfer-prepare', helper_source, c_args: lib_args, dependencies: engine_dep,
                      install: true, install_dir: get_option('libdir') / 'tidlinfer')
endif

install_subdir('include/tidlinfer', install_dir: get_option('includedir') / 'tidlinfer-1.0')
import('pkgconfig').generate(tidlinfer_lib, filebase: 'tidlinfer-1.0', subdirs: 'tidlinfer-1.0',
  description: 'Runs vision models on a pool of devices', requires: 'gobject-2.0')

subdir('compat')
