"""Lamina runs TFLite and ONNX models.

>>> session = lamina.load("model.tflite")
>>> scores = session.run(image)[0]
>>> print(session.explain())
"""

# The extension finds these classes here, and needs them in order to describe the layers.
from lamina._tensors import *

# isort: split
from lamina import _core
from lamina._ceiling import *
from lamina._compare import *
from lamina._diagnosis import *
from lamina._errors import *
from lamina._graph import *
from lamina._hosts import *
from lamina._layer import Layer as Layer
from lamina._metadata import *
from lamina._model import *
from lamina._outputs import *
from lamina._plugins import *
from lamina._reports import *
from lamina._session import *
from lamina._structural import *
from lamina._support import *
from lamina.layers import *

__version__ = _core.version
