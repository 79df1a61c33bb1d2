"""Real inputs for the exported models, since how much work can be skipped depends on the data."""

import json
import os
from pathlib import Path

import numpy as np
import numpy.typing as npt
import skimage
import transformers
from huggingface_hub import hf_hub_download

# ONNX Runtime reads this as it loads, and would otherwise report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Inputs = list[npt.NDArray[np.float32] | npt.NDArray[np.int64]]

TOKENS = 128
TEXT = (
    "The ferry left the harbour an hour late, because fog had hidden the channel since dawn. "
    "Most passengers stayed below, where the cafe sold tea and the windows showed nothing. "
    "A surveyor spread her charts over two tables and marked each buoy as its bell went by. "
    "By noon the wind had turned, and the island came out of the mist one roof at a time. "
    "Children ran to the rail to count seals, while the crew coiled ropes and argued about "
    "football. Nobody minded the delay once the sun reached the deck, except a baker whose "
    "yeast had been warming in the hold all morning, and who feared for tomorrow's bread."
)
# Piper reads phonemes.
SPOKEN = (
    "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚɹ ɐn ˈaʊɚ lˈeɪt, bɪkˈʌz fˈɑːɡ hæd hˈɪdən ðə tʃˈænəl sˈɪns dˈɔːn. "  # noqa: RUF001
    "baɪ nˈuːn ðə wˈɪnd hæd tˈɜːnd, ænd ðɪ ˈaɪlənd kˈeɪm ˈaʊt ʌv ðə mˈɪst."  # noqa: RUF001
)


def photo() -> Inputs:
    """scikit-image's cat (CC0, by Stefan van der Walt), normalised as for ImageNet."""
    pixels = skimage.transform.resize(skimage.data.chelsea()[:, 75:375], (224, 224))
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return [np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)]


def speech() -> Inputs:
    """Whisper's features of two sentences, which Piper repeats until the 30 seconds are full."""
    voice = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    config = json.loads(Path(hf_hub_download(voice[0], voice[1] + ".json")).read_text())
    ids = config["phoneme_id_map"]
    row = [code for phoneme in f"^{SPOKEN}" for code in (ids[phoneme][0], 0)] + ids["$"]
    feeds = {
        "input": np.array([row], np.int64),
        "input_lengths": np.array([len(row)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }
    wave = onnxruntime.InferenceSession(hf_hub_download(*voice)).run(None, feeds)[0].ravel()
    rate = 16000
    wave = skimage.transform.resize(wave, (len(wave) * rate // config["audio"]["sample_rate"],))
    extractor = transformers.WhisperFeatureExtractor.from_pretrained("openai/whisper-tiny")
    return [
        extractor(
            np.resize(wave, 30 * rate), sampling_rate=rate, return_tensors="np"
        ).input_features
    ]


def text() -> Inputs:
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = np.array([tokenizer(TEXT, max_length=TOKENS, truncation=True).input_ids], np.int64)
    return [ids, np.ones_like(ids), np.zeros_like(ids)]
