"""Each metric's heading and meaning, in the order shown."""

LABELS = ("pixel_accuracy", "class_accuracy", "class_iou")
TRUTH = ("psnr", "ssim", "l1", "top1", "relative_error", "matched_error", *LABELS)
SEMANTICS = (
    *("similarity", "chance_similarity", "separation"),
    *("descriptor_frechet", "descriptor_kernel"),
)
COUNTS = ("seeds", "matching_seeds", "distinct_maps")

METRICS = {
    "discrepancy": (
        "discrepancy",
        "Distance from mapped held-out items of A to held-out B. "
        "For whole images it is the worst of layout, colour and detail. "
        "Sampling noise can take it a little below 0.",
    ),
    "relative_discrepancy": (
        "relative",
        "The discrepancy, scaled so that the floor is 0 and a constant map to B's mean is 1.",
    ),
    "layout": ("layout", "The Frechet distance on B's principal components, on that scale."),
    "colour": ("colour", "The distance between the colours of the outputs' pixels and of B's."),
    "detail": ("detail", "The same for differences between neighbouring pixels: blur and noise."),
    "frechet": ("pixel Frechet", "The distance behind the layout, before it is scaled."),
    "classifier": (
        "classifier",
        "|1 - 2 x error| of a classifier that tells outputs from B: 0 if it cannot, at most 1.",
    ),
    "diversity": ("diversity", "The outputs' spread over B's. Far below 1 is collapse."),
    "disagreement": (
        "disagreement",
        "The distance to the other seeds' outputs, where unrelated items of B differ by 1.",
    ),
    "similarity": (
        "similarity",
        "The cosine between the descriptors of an input and its output. Doing nothing scores 1.",
    ),
    "chance_similarity": ("by chance", "The same between an input and another input's output."),
    "separation": (
        "separation",
        "How often a linear classifier on the descriptor calls inputs A and outputs B.",
    ),
    "descriptor_frechet": (
        "Frechet",
        "Frechet distance to B on the descriptor. It is not comparable with published FID.",
    ),
    "descriptor_kernel": ("kernel", "Kernel distance to B on the descriptor."),
    "distance_to_g": ("distance to g", "R[h, g]: the mean absolute difference from g's outputs."),
    "distance_from_identity": (
        "distance",
        "The distance between inputs and outputs, where unrelated items differ by 1.",
    ),
    "circularity": ("circularity", "The same distance after a trip there and back."),
    "found": ("DPM found", "1 if the map counts as a DPM, else 0."),
    "seeds": ("seeds", "How many networks were trained, each from its own random weights."),
    "matching_seeds": ("matching", "How many of them are within the threshold."),
    "distinct_maps": ("distinct", "The fewest classes of mutually close maps that hold those."),
    "psnr": ("PSNR", "The mean peak signal-to-noise ratio against the true targets, in decibels."),
    "ssim": ("SSIM", "The mean structural similarity to the true targets: 1 if they are equal."),
    "l1": ("L1", "Mean absolute error against the true targets."),
    "top1": ("top-1", "How often an output's nearest true target is its own."),
    "relative_error": (
        "error",
        "Squared error against the true targets, over a shuffled pairing's.",
    ),
    "cosine": ("cosine", "The mean cosine between an output and its true target."),
    "cosine_top1": ("cosine top-1", "How often no other target has a higher cosine."),
    "foscttm": (
        "FOSCTTM",
        "The fraction of samples closer than the true match: 0 at best, and 0.5 by chance.",
    ),
    "matched_error": ("matched error", "That error once a set's rows are put in their best order."),
    "item_correlation": (
        "by item",
        "The rank correlation, over inputs, of disagreement between seeds with true error.",
    ),
    "pixel_accuracy": ("pixel accuracy", "The share of pixels given their true class."),
    "class_accuracy": ("class accuracy", "That share within a class, averaged over the classes."),
    "class_iou": ("class IoU", "Intersection over union, averaged over the classes."),
    "training_loss": ("training loss", "The mean of min(|error|, 1) on the training samples."),
    "test_loss": ("test loss", "The same on fresh samples."),
    "gap": ("gap", "Test loss less training loss. A model that fits nothing has none either."),
    "gap_ratio": ("gap ratio", "The plain model's gap over the sorted one's: the median over m."),
    "test_error": ("test error", "The mean absolute error, in standard deviations of the target."),
    "lipschitz": ("Lipschitz", "An upper bound on the network's constant, from its weights."),
    "accuracy": ("accuracy", "The share of held-out sets assigned to their own collection."),
    "l1_norm": ("L1 norm", "The sum of the weights' absolute values."),
    "l1_norm_per_layer": ("L1 a layer", "Its mean over layers, counting normalisations."),
    "l2_norm": ("L2 norm", "The root of the sum of the weights' squares."),
    "l2_norm_per_layer": ("L2 a layer", "Its mean over layers, counting normalisations."),
}
