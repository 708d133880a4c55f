subdir('cpu')
subdir('ref')
