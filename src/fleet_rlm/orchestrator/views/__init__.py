"""A mission as people read it: its status, overview, report and diff."""
