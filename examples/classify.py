"""Names what a photo shows. Run `make models` first."""

import argparse
from pathlib import Path

import numpy as np
from photo import open_photo
from PIL import ImageOps

import lamina

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photo")
photo = ImageOps.fit(open_photo(parser.parse_args().photo), (224, 224))

session = lamina.load("models/resnet18.onnx")
probabilities = session.run(np.asarray(photo)[None] / 255)["probabilities"][0]

labels = Path("models/imagenet_labels.txt").read_text().splitlines()
for label in np.argsort(-probabilities)[:3]:
    print(f"{probabilities[label]:6.1%}  {labels[label]}")
