format: jb-book
root: index
parts:
  - caption: The convergence proof
    chapters:
      - file: proofs/index
