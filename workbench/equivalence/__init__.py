"""The judge: tells from two recordings whether two versions of a program train the same model.

It knows nothing of knobs, and needs no TensorFlow.
"""
