mosquitto = find_program('mosquitto', '/usr/sbin/mosquitto', required: get_option('tests'))
if mosquitto.found()
  foreach name : ['delivery', 'login']
    program = executable('test-mqtt-' + name, name + '.c', 'rig.c',
                         dependencies: [gst_check_dep, gio_dep, mosquitto_dep, tsan_dep],
                         c_args: '-DBROKER="@0@"'.format(mosquitto.full_path()))
    test('mqtt-' + name, as_tap, args: program, env: element_env, depends: plugin, protocol: 'tap',
         suite: name == 'delivery' ? ['elements', 'threads'] : 'elements', timeout: 600)
  endforeach
endif
