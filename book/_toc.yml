format: jb-book
root: index
parts:
  - caption: Before you trust it
    chapters:
      - file: reviewers
      - file: limits
  - caption: The method at work
    chapters:
      - file: quickstart
      - file: method
      - file: strong
      - file: selected
      - file: zocp
  - caption: The paper, rerun
    chapters:
      - file: protocol
      - file: understanding
      - file: nlu
      - file: variants
      - file: dialogue
      - file: tools
      - file: routing
      - file: decomposition
      - file: questions
      - file: speed
  - caption: The convergence proof
    chapters:
      - file: proofs/index
      - file: proofs/algorithm
      - file: proofs/variance
      - file: proofs/smoothness
      - file: proofs/cuts
      - file: proofs/theorem
      - file: proofs/loop
      - file: proofs/steps
      - file: proofs/yours
  - caption: Manual
    chapters:
      - file: tune
      - file: predict
      - file: privacy
      - file: tickets
      - file: files
      - file: endpoints
      - file: reproducing
      - file: extending
      - file: data
      - file: reference
      - file: api
      - file: glossary
