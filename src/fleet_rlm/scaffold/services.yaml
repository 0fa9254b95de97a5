# fleet-rlm reads this file from the commit that a mission starts on.
# test, lint and typecheck are the gates; they run with no network.
# install builds the environment, with a network, when the checkout has none or a dependency changes.
commands:
{commands}
