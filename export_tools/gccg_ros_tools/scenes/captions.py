"""Captions for the open orthophotos, composed from what is known of a scene."""

import cv2
import numpy as np

from gccg_ros.imagine.conditions import CLASSES

_WORDS = {
    "forest": ("forest", "a forest", "dense forest", "woods", "many trees", "woodland"),
    "fields": ("fields", "fields", "a field", "farmland"),
    "houses": ("houses", "houses with gardens", "a residential area", "a suburb", "small houses"),
    "buildings": ("large buildings", "buildings", "a city", "big buildings with flat roofs"),
    "water": ("a river", "water", "a lake"),
    "railway": ("a railway", "railway tracks", "train tracks"),
    "parking": ("a parking lot", "a car park", "parked cars"),
}
_ROADS = ("a road", "a road", "a street", "roads")
_OPENINGS = ("", "", "", "an aerial image of ", "a satellite photo of ")
SPRING = ("a town in early spring", "houses and bare trees in early spring", "bare trees")
_LAND_USES = {
    "agricultural": "crops in rows|an orchard|a plantation|agricultural land|rows of crops",
    "airplane": "an airport|an airplane|planes parked at an airport|aircraft on an apron|"
    "an airport with aeroplanes",
    "baseballdiamond": "a baseball diamond|a baseball field|a ballpark",
    "beach": "a beach|a sandy beach with waves|the coast|sand and sea|an ocean shore",
    "buildings": "office buildings|a commercial area|downtown|warehouses in an industrial area",
    "chaparral": "chaparral|a desert with shrubs|dry scrub|bushes on bare land",
    "denseresidential": "a dense residential area|densely built houses|rows of houses",
    "forest": "a forest|a forest canopy|a wood|trees",
    "freeway": "a freeway|a motorway|a highway with cars|a highway",
    "golfcourse": "a golf course|a golf course with bunkers|fairways and lawns",
    "harbor": "a harbour|a harbor with boats|a harbour with ships|a marina|boats at piers|"
    "a port with yachts",
    "intersection": "an intersection|a junction|a crossroads|a crossing of two streets",
    "mediumresidential": "a medium residential area|an American suburb|detached houses on a street",
    "mobilehomepark": "a mobile home park|mobile homes|a trailer park",
    "overpass": "an overpass|a bridge over a highway|a viaduct|a motorway interchange",
    "parkinglot": "a parking lot full of cars|rows of parked cars|a full car park|many cars",
    "river": "a winding river|a river between trees|a stream|a river with its banks",
    "runway": "a runway|an airport runway with markings|a taxiway",
    "sparseresidential": "a sparse residential area|a single house among trees|a villa",
    "storagetanks": "storage tanks|round white oil tanks|a tank farm",
    "tenniscourt": "a tennis court|tennis courts|a sports court",
}
"""UC Merced's classes."""
_TOWNS = ("{}", "a town in California", "streets in {}", "a neighbourhood in {}, California")
_LARGEST_HOUSE_M2 = 450
_CAPTIONS = 4


def things_in(segmentation: np.ndarray, pixel_m: float) -> list[str]:
    """The names in _WORDS of what there is enough of, the most prominent first."""
    counts = np.bincount(segmentation.ravel(), minlength=len(CLASSES)) / segmentation.size
    share = dict(zip(CLASSES, counts, strict=True))
    built = (segmentation == list(CLASSES).index("building")).astype(np.uint8)
    areas_px = cv2.connectedComponentsWithStats(built, connectivity=4)[2][1:, cv2.CC_STAT_AREA]
    houses = areas_px[areas_px * pixel_m**2 < _LARGEST_HOUSE_M2].sum() / built.size
    prominence = {  # 1 is enough to be named.
        "forest": share["forest"] / 0.4,
        "fields": share["field"] / 0.3,
        "houses": houses / 0.07,
        "buildings": (share["building"] - houses) / 0.14,
        "water": share["water"] / 0.12,
        "railway": share["railway"] / 0.06,
        "parking": share["paved"] / 0.12,
    }
    return sorted((t for t, p in prominence.items() if p >= 1), key=lambda t: -prominence[t])


def compose(
    rng: np.random.Generator, image: np.ndarray, segmentation: np.ndarray, things: list[str]
) -> tuple[str, ...]:
    """Several wordings, from one word to a sentence."""
    has_road = (segmentation == list(CLASSES).index("road")).mean() > 0.025
    captions = []
    for _ in range(_CAPTIONS):
        names = [str(rng.choice(_WORDS[thing])) for thing in things[:2]]
        if "fields" in things[:2] and rng.random() < 0.7:
            colour = _field_colour(image[segmentation == list(CLASSES).index("field")])
            names[things.index("fields")] = rng.choice([f"{colour} fields", f"a {colour} field"])
        text = str(rng.choice([" and ", " next to ", " near "])).join(names)
        if has_road and rng.random() < 0.75:
            road = rng.choice(_ROADS)
            text = rng.choice([f"{road} through {text}", f"{text} with {road}"])
        captions.append(text)
    return _opened(rng, captions)


def of_land_use(rng: np.random.Generator, label: str) -> tuple[str, ...]:
    return _opened(rng, _LAND_USES[label].split("|"))


def of_californian_town(rng: np.random.Generator, city: str) -> tuple[str, ...]:
    return _opened(rng, [text.format(city) for text in _TOWNS])


def _opened(rng: np.random.Generator, texts: list[str]) -> tuple[str, ...]:
    return tuple(f"{rng.choice(_OPENINGS)}{text}" for text in texts)


def _field_colour(pixels: np.ndarray) -> str:
    red, green, blue = np.median(pixels, axis=0)
    if green - blue > 45 and red > 110:
        return "yellow"
    return "brown" if red > green else "green"
