import keras

from workbench.knobs.layer_patches import layers_in


def foldable_pairs(model: keras.Model) -> list[tuple[keras.layers.Layer, keras.layers.Layer]]:
    """Each convolution whose output goes to a frozen batch norm, and nowhere else."""
    graphs = [x for x in layers_in(model) if getattr(x, "_is_graph_network", False)]
    nodes = [node for x in graphs for level in x._nodes_by_depth.values() for node in level]
    uses = [id(x) for node in nodes for x in (node.layer, *node.keras_inputs)]
    uses += [id(output) for x in graphs for output in x.outputs]
    pairs = []
    for node in nodes:
        norm = node.layer
        if type(norm) is keras.layers.BatchNormalization and not norm.trainable:
            conv = node.keras_inputs[0]._keras_history.layer
            if (
                type(conv) in (keras.layers.Conv2D, keras.layers.DepthwiseConv2D)
                and conv.activation is keras.activations.linear
                and (conv.data_format, list(norm.axis), norm.renorm)
                == ("channels_last", [3], False)
                and all(uses.count(id(x)) == 1 for x in (conv, norm, node.keras_inputs[0]))
            ):
                pairs.append((conv, norm))
    return pairs
