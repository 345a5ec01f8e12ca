"""Virtual drives through orthophotos lifted to 3-D.

A photo becomes a height field with foliage, in which roofs and crowns lean away from their feet.
Slopes, kerbs, banks, walls, hedges, poles, parked cars and traffic are random. The photo is also
the target, so the camera's side loses the photo's shadows and cars, and gets its own sun, season,
markings, exposure, white balance, glare and blur. Rigs have 16 to 128 beams, with or without
intensity, one to six cameras, and small errors of calibration and time.
"""
