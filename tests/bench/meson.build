if gst_video_dep.found()
  executable('bench-preprocess', 'preprocess.c', dependencies: [engine_dep, gst_video_dep])
endif
