# Binder brings JupyterLab. postBuild installs the course, so its dependencies stand only in pyproject.toml.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
