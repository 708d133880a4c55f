fpga_rig = static_library('fpga-rig', 'rig.c', dependencies: support_dep)

foreach name : ['kernel', 'opening', 'layers', 'pool', 'models']
  test('fpga-' + name,
       executable('test-fpga-' + name, name + '.c', link_with: [fpga_rig, gemx_engine],
                  dependencies: support_dep),
       env: test_env, depends: gemx_emulator, protocol: 'tap', timeout: 600,
       suite: name == 'pool' ? ['fpga', 'threads'] : 'fpga')
endforeach
