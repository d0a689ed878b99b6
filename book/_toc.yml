format: jb-book
root: index
parts:
  - caption: The convergence proof
    chapters:
      - file: proofs/index
      - file: proofs/variance
      - file: proofs/smoothness
      - file: proofs/cuts
      - file: proofs/theorem
