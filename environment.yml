# From the repository's root: conda env create -f environment.yml && conda activate qpkg
name: qpkg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip: # conda-forge has neither PennyLane nor this torch
      - --constraint constraints.txt
      - --editable .
