"""Pins and coils: who decides their level, and how they are made safe."""
