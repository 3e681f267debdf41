"""Accelerators and shares of the machine: finding them, leasing them, and keeping them healthy."""
