"""Sandboxes on Daytona, through its SDK. They run the same guest as a local one."""
