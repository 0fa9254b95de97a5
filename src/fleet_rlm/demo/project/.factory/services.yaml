commands:
  test: python3 -m unittest
