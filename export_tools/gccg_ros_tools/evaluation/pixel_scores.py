"""Scores of one image against the real aerial image, within a region."""

import cv2
import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

_BORDER_M = 1.5


class Scorer:
    """PSNR, SSIM, and three scores that a flat or blurred picture cannot win.

    Edges are brightness blurred by a Gaussian of 0.5 m minus that of 2 m. Detail is the standard
    deviation of what the 0.5 m blur removes, over the real image's. Both leave out 1.5 m at the
    region's border, and the blurs take in nothing from outside it.
    """

    def __init__(self, real: np.ndarray, region: np.ndarray, cell_m: float) -> None:
        self._real, self._region = real, region
        inside_px = cv2.distanceTransform(np.pad(region, 1).astype(np.uint8), cv2.DIST_L2, 5)
        self._inner = inside_px[1:-1, 1:-1] * cell_m > _BORDER_M
        self._weights = {
            sigma_px: np.maximum(cv2.GaussianBlur(region * 1.0, (0, 0), sigma_px), 1e-9)
            for sigma_px in (0.5 / cell_m, 2.0 / cell_m)
        }
        self._real_bands = self._bands(real)

    def __call__(self, image: np.ndarray) -> dict[str, float]:
        real, region = self._real, self._region
        brightness, edges, fine = self._bands(image)
        real_brightness, real_edges, real_fine = self._real_bands
        _, similarity = structural_similarity(
            *(np.float32(each * region[..., None]) for each in (real, image)),
            data_range=255,
            channel_axis=2,
            gaussian_weights=True,
            use_sample_covariance=False,
            full=True,
        )
        with np.errstate(divide="ignore"):
            psnr_db = peak_signal_noise_ratio(real[region], image[region])
        return {
            "psnr_db": float(psnr_db),
            "ssim": float(similarity[self._inner].mean(dtype=float)),
            "brightness_correlation": _correlation(brightness, real_brightness),
            "edge_correlation": _correlation(edges, real_edges),
            "detail": float(fine.std() / max(real_fine.std(), 1e-3)),
        }

    def _bands(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Brightness in the region; and edges and detail, off its border."""
        brightness = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) * (self._region * 1.0)
        smooth, wide = (
            cv2.GaussianBlur(brightness, (0, 0), sigma_px) / weight
            for sigma_px, weight in self._weights.items()
        )
        inner = self._inner
        return brightness[self._region], (smooth - wide)[inner], (brightness - smooth)[inner]


def mean_scores(scores: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's, and 0 for a flat picture."""
    return float(np.corrcoef(a, b)[0, 1]) if min(a.std(), b.std()) > 1e-6 else 0.0
