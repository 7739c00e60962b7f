"""ONNX's operators as torch functions.

A function takes the node's inputs by position and its attributes by ONNX's own names, so an attribute that a
later opset made an input is one parameter, and an attribute that we do not know is an error.
"""

from rfgrn.rivals.operators import arithmetic, control, indexing, layers, recurrent

OPERATORS = {**arithmetic.TABLE, **control.TABLE, **indexing.TABLE, **layers.TABLE, **recurrent.TABLE}
