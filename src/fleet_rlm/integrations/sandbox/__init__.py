"""The sandbox back ends, `local` and `daytona`, and what they share."""
