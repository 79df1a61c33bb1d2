"""Counts the AArch64 instructions of one run, under QEMU."""
