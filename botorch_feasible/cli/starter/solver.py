"""Stands in for your own program: reads a deck, and prints `name = value` lines."""

import sys

LENGTH, MODULUS, DENSITY = 1000.0, 210e3, 7.85e-6  # a steel cantilever, in mm, MPa and kg/mm^3

with open(sys.argv[1], encoding="utf-8") as lines:
    deck = dict(line.split() for line in lines if line.strip() and not line.startswith("#"))
width, height, load = (float(deck[card]) for card in ("WIDTH", "HEIGHT", "LOAD"))

print("stress =", 6 * load * LENGTH / (width * height**2))
print("deflection =", 4 * load * LENGTH**3 / (MODULUS * width * height**3))
print("mass =", DENSITY * LENGTH * width * height)
