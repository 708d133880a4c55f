if gst_video_dep.found()
  executable('bench-preprocess', 'preprocess.c', dependencies: [engine_dep, gst_video_dep])
  executable('bench-frames', 'frames.c', dependencies: [tidlinfer_dep, gst_video_dep])
  executable('bench-pipeline', 'pipeline.c', dependencies: gst_video_dep)
endif
executable('bench-start', 'start.c', dependencies: tidlinfer_dep)
executable('bench-auto', 'auto.c', dependencies: [tidlinfer_dep, cc.find_library('m', required: false)])
executable('bench-decode', 'decode.c', dependencies: support_dep)
executable('bench-objects', 'objects.c', dependencies: [engine_dep, vision_dep])
executable('bench-tracks', 'tracks.c', dependencies: [engine_dep, vision_dep])
executable('bench-devices', 'devices.c', dependencies: emulator_dep)
if have_opencl
  executable('bench-agreement', 'agreement.c', '../opencl/breaking.c', dependencies: support_dep)
endif
