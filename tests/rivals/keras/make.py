"""Writes the files here: small Keras networks as tf2onnx exports them, and TensorFlow's own gradients.

pip install tensorflow-cpu tf-keras tf2onnx && python make.py
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
import tf_keras

HERE = Path(__file__).parent


def mcldnn(layers, x):
    planes = layers.Reshape((2, 32, 1))(x)
    both = layers.Conv2D(4, (2, 8), padding="same", activation="relu")(planes)
    each = [layers.Reshape((1, 32, 4))(layers.Conv1D(4, 8, padding="causal")(planes[:, k])) for k in (0, 1)]
    x = layers.Conv2D(6, (2, 5), activation="relu")(layers.concatenate([both, layers.concatenate(each, 1)]))
    x = layers.LSTM(6)(layers.LSTM(6, return_sequences=True)(layers.Reshape((28, 6))(x)))
    return layers.Dropout(0.5)(layers.Dense(8, activation="selu")(x))


def gru(layers, x):
    x = layers.Bidirectional(layers.GRU(5, return_sequences=True))(layers.Permute((2, 1))(x))
    return layers.GRU(5, reset_after=False)(x)


def resnet(layers, x):
    x = layers.Conv2D(4, 3, 2, padding="same")(layers.ZeroPadding2D((0, 2))(layers.Reshape((2, 32, 1))(x)))
    x += layers.DepthwiseConv2D(3, padding="same")(layers.Activation("swish")(layers.BatchNormalization()(x)))
    x = layers.AveragePooling2D((1, 2), padding="same")(layers.MaxPooling2D((1, 3), 2, padding="same")(x))
    return layers.concatenate([layers.GlobalAveragePooling2D()(x), layers.Flatten()(x)])


def transformer(layers, x):
    x = layers.Dense(8, activation="relu")(layers.Permute((2, 1))(x))
    return layers.GlobalMaxPooling1D()(layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x)))


def export(library, body, opset, frames):
    """Returns the gradient of the first class's log probability."""
    library.utils.set_random_seed(0)
    x = library.Input((2, 32))
    model = library.Model(x, library.layers.Dense(5, activation="softmax")(body(library.layers, x)))
    name = f"{library.__name__}_{body.__name__}"
    call, signature = tf.function(lambda x: model(x)), [tf.TensorSpec((None, 2, 32))]
    tf2onnx.convert.from_function(call, signature, opset=opset, output_path=str(HERE / f"{name}.onnx"))
    with tf.GradientTape() as tape:
        tape.watch(frames)
        loss = tf.reduce_sum(tf.math.log(model(frames))[:, 0])
    return name, tape.gradient(loss, frames)


if __name__ == "__main__":
    frames = tf.constant(np.random.default_rng(0).normal(size=(4, 2, 32)), tf.float32)
    cases = [
        (tf_keras, gru, 11),
        (keras, gru, 15),
        (keras, mcldnn, 13),
        (keras, resnet, 18),
        (keras, transformer, 15),
    ]
    np.savez(HERE / "gradients.npz", frames=frames, **dict(export(*case, frames) for case in cases))
