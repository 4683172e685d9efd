# The ablation's runs: every weight in int4, whatever that loses.
objective: size
max_loss: 90%
sites:
  - pattern: "*"
    option: int4
