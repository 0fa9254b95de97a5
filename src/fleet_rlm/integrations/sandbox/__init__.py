"""The sandbox back ends, and the guest program that they share."""
