nested_modules: vendor
