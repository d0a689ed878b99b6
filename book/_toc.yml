format: jb-book
root: index
parts:
  - caption: The method at work
    chapters:
      - file: quickstart
      - file: method
      - file: strong
      - file: zocp
      - file: limits
  - caption: The paper, rerun
    chapters:
      - file: understanding
      - file: gpt4
      - file: learning
      - file: dialogue
      - file: tools
      - file: routing
      - file: decomposition
      - file: speed
  - caption: The convergence proof
    chapters:
      - file: proofs/index
      - file: proofs/rank
      - file: proofs/verdicts
      - file: proofs/theorems
  - caption: Manual
    chapters:
      - file: tune
      - file: predict
      - file: privacy
      - file: files
      - file: endpoints
      - file: reproducing
      - file: extending
      - file: reference
