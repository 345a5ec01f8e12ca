"""Text encoders, which turn a caption or a prompt into (tokens, width) float32."""

import functools
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime

from gccg_ros.errors import GccgError
from gccg_ros.runtime.manifest import TextEncoderInfo

SMALL_ENCODER = "Xenova/all-MiniLM-L6-v2"
_PROBE, _PROBE_VALUES = "an aerial photograph", 8
Encode = Callable[[str], tuple[np.ndarray, bool]]
"""Gives a text's features, and whether the whole of it fitted."""


class TextEncoder:
    """`name` is a hub name or a folder. With the runtime 'onnx' it needs no torch."""

    def __init__(self, name: str, runtime: Literal["onnx", "clip"], tokens: int) -> None:
        try:
            if runtime == "onnx":
                encode = _onnx_encoder(name, tokens)
            else:
                encode = pkgutil.resolve_name("gccg_ros.models.pretrained:clip_text_encoder")(
                    name, tokens
                )
        except (OSError, ValueError) as error:
            raise GccgError(
                f"Cannot load the text encoder '{name}': {error}\nIt is downloaded on first use. "
                "Connect to the network once, or set text_encoder to a folder that holds it."
            ) from None
        self._encode = functools.lru_cache(4096)(encode)
        probe = self.features(_PROBE)
        values = {"width": probe.shape[1], "probe": probe[1, :_PROBE_VALUES].round(4).tolist()}
        self.info = TextEncoderInfo(name=name, runtime=runtime, tokens=tokens, **values)

    @classmethod
    def small(cls, name: str = "") -> "TextEncoder":
        return cls(name or SMALL_ENCODER, "onnx", tokens=32)

    @classmethod
    def of_model(cls, info: TextEncoderInfo, name: str = "") -> "TextEncoder":
        """The encoder that a model was trained with; `name` says where it is now."""
        encoder = cls(name or info.name, info.runtime, info.tokens)
        if not np.allclose(encoder.info.probe, info.probe, atol=0.02, rtol=0.02):
            raise GccgError(
                f"'{encoder.info.name}' is not the text encoder that the model was trained with. "
                f"Set text_encoder to a copy of that one ('{info.name}')."
            )
        return encoder

    def features(self, caption: str) -> np.ndarray:
        """Of as much of the caption as fits."""
        return self._encode(caption)[0]

    def prompt_features(self, prompt: str) -> np.ndarray:
        features, fitted = self._encode(prompt)
        if not fitted:
            raise GccgError(
                f"The prompt is longer than the {self.info.tokens} tokens that the model reads. "
                "Shorten it."
            )
        return features


def model_file(name: str, file: str) -> Path:
    """A file of the folder `name`, or else of the hub's model of that name."""
    if (folder := Path(name).expanduser()).is_dir():
        if not (folder / file).is_file():
            raise FileNotFoundError(f"{folder / file} is missing.")
        return folder / file
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)  # Once it is here, no start waits for a network.
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))


def _onnx_encoder(name: str, tokens: int) -> Encode:
    """A BERT-like encoder as Optimum exports it. The rows after the text's last token are 0."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model_file(name, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(tokens)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model_file(name, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
    )

    def encode(text: str) -> tuple[np.ndarray, bool]:
        encoding = tokenizer.encode(text)
        ids = np.array([encoding.ids])
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        hidden = session.run(None, {i.name: given[i.name] for i in session.get_inputs()})[0][0]
        return np.pad(hidden, ((0, tokens - len(hidden)), (0, 0))), not encoding.overflowing

    return encode
