"""What covers the ground, as an aerial photo shows it."""

PAVED, GRASS, TREE, BUILDING, TILED_BUILDING = range(5)
"""GRASS is all open land that is not paved. Labels know only BUILDING; the generator tells a roof
of red tiles from the others, because no colour between the two looks like a roof."""
LABELLED_CLASSES, DRAWN_CLASSES = 4, 5
