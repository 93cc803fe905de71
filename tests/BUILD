exports_files([
    "modelc_runtime.py",
    "ptxas.py",
])
