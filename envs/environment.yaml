channels:
  - conda-forge
  - nodefaults
dependencies:
  - python =3.12
  - c-compiler
  - cxx-compiler
  - pip
  - pip:
      - -r requirements.txt
