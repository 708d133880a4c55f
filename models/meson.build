model_resources = import('gnome').compile_resources('model-resources', 'models.gresource.xml',
                                                    c_name: 'tdl_models')
