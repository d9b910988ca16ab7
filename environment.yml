# From the repository's root: conda env create -f environment.yml && conda activate qpkg
name: qpkg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13.0 # for a GPU, pytorch-gpu
  - jupyter-book<2
  - matplotlib-base
  - nbval
  - papermill
  - scikit-image
  - seaborn
  - pip
  - pip:
      - --editable . # brings PennyLane, Qiskit and the rest of pyproject.toml
