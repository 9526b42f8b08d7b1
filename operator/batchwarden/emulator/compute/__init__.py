"""Compute Engine: which machines exist, and which VMs a project can get."""
