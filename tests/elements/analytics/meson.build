# These need GStreamer 1.26; tools/with-gstreamer runs them on a system that has an older one.
analytics_support_lib = static_library('analytics-support', 'relations.c',
                                       dependencies: element_test_dep)

foreach name : ['metas', 'tensors']
  program = executable('test-' + name, name + '.c', link_with: analytics_support_lib,
                       dependencies: rig_dep)
  test('analytics-' + name, as_tap, args: program, env: element_env, depends: plugin,
       protocol: 'tap', suite: ['elements', 'analytics'], timeout: 600)
endforeach

# A g_test program, since it must be able to skip when the data is not there.
test('analytics-decoders',
     executable('test-decoders', 'decoders.c', dependencies: [meta_dep, support_dep]),
     env: element_env, depends: plugin, protocol: 'tap', suite: ['elements', 'analytics'],
     timeout: 900)
