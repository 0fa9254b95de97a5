# fleet-rlm reads this file when a mission starts: from its home if it is kept there, else from the commit.
# test, lint and typecheck are the gates; they run with no network.
# install builds the environment, with a network, when the checkout has none or a dependency changes.
commands:
{commands}
