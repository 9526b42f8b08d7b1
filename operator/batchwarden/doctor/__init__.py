"""Judges what `doctor` has read of a cluster and of its classes' projects. It does no I/O."""
