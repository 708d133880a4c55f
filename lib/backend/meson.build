lib_sources += files(
  'backends.c',
)

subdir('cpu')
subdir('ref')

have_opencl = cc.has_header('CL/cl.h', required: get_option('opencl'))
if have_opencl
  lib_args += '-DTDL_HAVE_OPENCL'
  subdir('driver')
  subdir('opencl')
  subdir('ti')
  subdir('gemx')
endif

have_ort = not get_option('ort').disabled()
if have_ort
  lib_args += '-DTDL_HAVE_ORT'
  subdir('ort')
endif
