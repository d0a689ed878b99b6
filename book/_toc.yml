format: jb-book
root: index
parts:
  - caption: The paper's method
    chapters:
      - file: quickstart
      - file: method
      - file: learning
      - file: zocp
      - file: speed
  - caption: The paper's experiments
    chapters:
      - file: decomposition
      - file: tools
      - file: dialogue
      - file: understanding
      - file: gpt4
      - file: routing
      - file: limits
  - caption: The convergence proof
    chapters:
      - file: proofs/index
      - file: proofs/rank
      - file: proofs/verdicts
      - file: proofs/theorems
  - caption: Label your own rows
    chapters:
      - file: tune
      - file: predict
      - file: strong
      - file: files
      - file: endpoints
      - file: privacy
  - caption: Rerun and extend
    chapters:
      - file: reproducing
      - file: extending
      - file: reference
