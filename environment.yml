# The dependencies are listed once, in pyproject.toml.
name: tuning-workbench
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints.txt
      - -e .
