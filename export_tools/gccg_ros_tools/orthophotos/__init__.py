"""The open orthophoto sets, as places for the simulator. Their folder holds any of:

    estonia_20cm/images/*.jpg, estonia_20cm/annotations-test_20.json    COCO boxes
    tartu/images/train_tile_ROW_COLUMN.jpg                              500 pixels at 0.16 m
    pardubice/images/X_Z.jpg, pardubice/labels/pardubice.json           1024 pixels over 480 m
    naip/images/CITY_YEAR_NUMBER.tif, naip/csv/*.csv
    uc_merced/Images/CLASS/*.tif

Pardubice's tile X_Z, for -5 to 4, starts 480 X metres east and 480 Z south of 50.0317084 N,
15.7560881 E. In the same metres, its JSON lists `buildings` (outline `o`, height `h`) and `roads`
(line `p`, width `w`, OpenStreetMap type `t`, `br` for a bridge). Scenes also read `rails` (`p`),
`water` and `paved` (`o`, with holes `i`), and `origin`, `mPerLat` and `mPerLon`.

With NAIP, the simulated world and its map are of different years.
"""
