- id: launchlint
  name: launchlint
  description: Find the silent hazards in CUDA launches, with no GPU, toolkit or build
  entry: launchlint check --force-exclude
  language: python
  types_or: [cuda, c++, c]
  # One process sees every file, so that a header's finding is reported once. It runs its own workers.
  require_serial: true
  # A hook that passes is silent otherwise, and notes and gaps in coverage do not fail it.
  verbose: true

- id: launchlint-verify
  name: launchlint verify
  description: Compile and run the flagged code on a GPU, and measure it
  entry: launchlint verify --force-exclude
  language: python
  additional_dependencies: [cuda-python]
  types_or: [cuda, c++, c]
  require_serial: true
  verbose: true
  stages: [manual]
