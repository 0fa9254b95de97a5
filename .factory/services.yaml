commands:
  install: sh .factory/init.sh
  # The integration tests start sandboxes and install packages, which a sandbox does not allow.
  test: make test-unit
  lint: make lint
  typecheck: make typecheck
