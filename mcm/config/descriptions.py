"""What each config key means, in Markdown. The reference adds the defaults and the limits."""

BY_TOPIC = {
    "Algorithm 1": {
        "experiment": "The experiment to run. Each config file sets its own.",
        "name": (
            "Without `--workdir`, the run goes to `runs/<name>-<task>`. If unset, it is the config "
            "file's name. If that folder holds a run on other files of the same names, a suffix "
            "from the data's digest is added."
        ),
        "ladder": (
            "`full` starts from simpler rungs, for images and tables, and is the default for your "
            "own data. `paper` searches the paper's networks alone. Sets and the built-in tables "
            "have only the second."
        ),
        "preset": "`paper` selects the published settings.",
        "seed": "Seeds the weights and the batches. The split of the data does not depend on it.",
        "num_seeds": (
            "How many seeds to train, from `seed` upwards. In Algorithm 1 the first seed's g "
            "guides h, and the others measure disagreement."
        ),
        "threshold": (
            "The relative discrepancy that a depth must reach, before it is adjusted to the data. "
            "The full ladder for tables has a distance of its own, with a threshold of 0.15."
        ),
        "k1": "Fixes g's depth. If unset, the run tries each of `depths`.",
        "g": (
            "A g of your own, which is copied into the run. Give a stage's folder, or a run "
            "directory to take its g."
        ),
        "k2": (
            "The depth of h. If unset, it is k1 + 2, and 2 more for each halving from the images' "
            "size to `search_size`."
        ),
        "rungs": "Rungs of your own for the full ladder, each as `module:name`.",
        "start_from_g": (
            "Starts h as g plus a residual branch that is zero at first. If false, h is a plain "
            "network with random weights."
        ),
        "layout_only": (
            "Whether whole images are judged by their layout alone, which is blind to colour and "
            "blur. `discrepancy` is then the unscaled Frechet distance."
        ),
        "search_size": (
            "The side to which images are shrunk for the depth search and g, while h trains at "
            "their full size. With 0, they are not shrunk."
        ),
        "search": (
            "For tables and sets, searches for the map of depth 0 and grows each depth from the "
            "one before. If false, weights start at random."
        ),
        "recipe": (
            "The objective that trains g: a name in `mcm.recipes`, or your own as "
            "`module:function`, which brings its own keys under `loss`. `projected_gan`, `wgan`, "
            "`wgan_gp` and `cyclegan` have defaults of their own, which `--show_config` prints."
        ),
        "depths": "The depths to try, shallowest first. For images they must be even.",
        "lam": "Lambda, the weight of the term that holds h near g.",
    },
    "Other experiments": {
        "compare": "Turns Algorithm 1 into the comparison of the paper's Table 4.",
        "sweep.k2": (
            "The comparison's deeper depths. If this and `k2` are unset, they are k1 + 2, k1 + 4 "
            "and k1 + 6."
        ),
        "sweep.lam": "The comparison's lambdas. If unset, it uses `lam` alone.",
        "sweep.supervised": "Adds a control, trained on true pairs, to the depth sweep.",
        "descriptor": (
            "The features behind similarity and separation. The experiments that report those "
            "scores default to a ResNet for images, and to `pca` otherwise."
        ),
        "norms.depth": "The depth of the networks that the norms experiment fits to each g.",
        "dpm.margin": (
            "How far the DPM search pushes a map from the identity, in typical distances."
        ),
        "dpm.weight": "The weight of the push that `dpm.margin` sets.",
        "sets.restarts": (
            "How many seeds of each network the experiment on sets trains from random weights."
        ),
        "sets.learning_rate": "The learning rate of `sets.restarts`.",
        "generalization.n": "The sizes of the sets in the generalisation study.",
        "generalization.m": "That study's numbers of training samples.",
        "generalization.widths": "The widths at which it measures error against network size.",
        "generalization.error": "The test error for which it reports the number of samples needed.",
    },
    "Sweeps, devices and logs": {
        "grid": (
            "The keys to sweep, each with its values, as in `--config.grid.recipe=discogan,wgan`."
        ),
        "worker": "Shares a sweep with other workers.",
        "max_devices": "The most devices that each process trains on. With 0, there is no cap.",
        "max_stages": (
            "How many stages may run side by side. With 0, the cores, devices and memory decide."
        ),
        "tensorboard": (
            "Also writes each stage's metrics as events, for `tensorboard --logdir=RUN`. It needs "
            "the extra `mcm[tensorboard]`. Without it, they are in each stage's `metrics.jsonl`."
        ),
    },
    "Networks": {
        "network.family": (
            "The mapping's design, or your own as `module:Class`. Images have `encoder_decoder` "
            "(DiscoGAN's generator), `same_grid` (that network at depth 4, with any further layers "
            "as 3x3 convolutions in the middle, so that its code does not shrink), `residual` "
            "(CycleGAN's) and `unet`. Tables also have `mlp`, whose hidden layers start at random, "
            "and sets also have `flat`."
        ),
        "network.critic": (
            "The critic's design, or your own. Images also have `unnormalized`, `patch` and, for "
            "`projected_gan`, `projected`."
        ),
        "network.width": (
            "For images, the channels in the first layer. For tables and sets, the hidden units; "
            "above 16 columns the default is 4 for each column, up to 512."
        ),
        "network.critic_width": "As `network.width`, for the critic.",
        "network.noise": "How many random values the mapping reads beside each item.",
        "network.h_family": (
            "The design of an h that starts from random weights. If unset or empty, it is "
            "`network.family`."
        ),
        "network.backbone": (
            "The frozen network that `projected_gan`'s critics read: a timm ResNet's name on the "
            "Hugging Face hub, or a folder with its `config.json` and `model.safetensors`."
        ),
        "network.variety": (
            "For images, how many random values the mapping derives from each input, so that its "
            "outputs can vary as B does."
        ),
    },
    "Training": {
        "train.steps": "The steps for each g, unless it stops early.",
        "train.h_steps": "The steps for h. For images, the default follows `train.steps`.",
        "train.batch_size": "The items drawn from each side, over all devices.",
        "train.learning_rate": "The mappings' learning rate.",
        "train.critic_learning_rate": "The critics' learning rate.",
        "train.stop_early": (
            "Lets a network stop before its last step. The default is false if you give "
            "`train.steps`, and in the papers' experiments and presets."
        ),
        "train.turns": (
            "With `(c, m)`, a step is c updates of the critics and then m of the mappings, each on "
            "a fresh batch. With `()`, all networks update at once."
        ),
        "train.precision": "The type in which layers compute. The alternative is `bfloat16`.",
        "train.optimizer": "The optimiser. The alternative is `rmsprop`.",
        "train.betas": "Adam's two decay rates.",
        "train.weight_decay": "The weight of an L2 term that is added to the gradient.",
        "train.decay_share": (
            "The share of the steps, at the end, over which the learning rates fall to zero."
        ),
        "train.average_decay": (
            "The decay of the moving average of the weights, which is what is scored and exported. "
            "With 0, the last weights are used."
        ),
        "train.log_every": "The steps between records of the losses.",
        "train.evaluate_every": (
            "The steps between held-out scores and sample sheets. The first ones come with the "
            "first record of the losses."
        ),
        "train.checkpoint_every": "The steps between checkpoints.",
    },
    "Losses": {
        "loss.circularity": (
            "The weight of the error after a trip to the other side and back. With 0, every recipe "
            "trains only the mapping from A to B."
        ),
        "loss.intensity": (
            "In recipes with a critic, the weight of the difference in mean brightness between "
            "outputs and B."
        ),
        "loss.adversarial": "The weight of the critic's judgement of the outputs.",
        "loss.feature_matching": (
            "The weight of feature matching, which is the difference between the critic's mean "
            "activations on outputs and on B."
        ),
        "loss.published_features": (
            "Computes feature matching as DiscoGAN does, without the first layer and with the "
            "batch's sampling noise."
        ),
        "loss.colour": (
            "In `projected_gan`, the weight of the energy distance between the mean colours of "
            "outputs and of B's images."
        ),
        "loss.thumbnail": (
            "If not 0, h is held near g on thumbnails of this side, and so is free to add detail."
        ),
        "loss.curriculum": (
            "If not 0, circularity and identity have a share of 0.01 of the objective for this "
            "many updates, and of 0.5 afterwards, as in DiscoGAN."
        ),
        "loss.identity": (
            "In two-way recipes with a critic, the weight of a term that asks each mapping to "
            "leave its target's own items unchanged. A and B must have one shape. For such images, "
            "`cyclegan` defaults to 10."
        ),
        "loss.clip": (
            "In `wgan`, the limit on the critic's weights. For images, that recipe defaults to "
            "0.05."
        ),
        "loss.penalty": "In `wgan_gp`, the weight of the gradient penalty.",
        "loss.blur": (
            "In the transport recipes, how soft the matching is, as a share of the mean squared "
            "distance between real items."
        ),
    },
    "Data": {
        "data.task": (
            "A built-in task or a CelebA preset. Each config file has its own default, and `:TASK` "
            "after the config's name sets it."
        ),
        "data.a": "A's folder or file. Together with `data.b`, it replaces the built-in task.",
        "data.b": "B's folder or file.",
        "data.root": (
            "One folder that holds both sides in a known layout, such as pix2pix's or CycleGAN's, "
            "in place of `data.a` and `data.b`."
        ),
        "data.kind": (
            "`images`, `vectors` (for tables) or `sets`. If unset, it is detected. An array with "
            "three axes is then taken for images, unless one of its last two axes is shorter than "
            "8."
        ),
        "data.pairs_a": "Items of A whose true matches are known. They are only scored.",
        "data.pairs_b": "The matches of `data.pairs_a`.",
        "data.anchors_a": (
            "Items of A whose matches are known, and which the search and training may use."
        ),
        "data.anchors_b": "The matches of `data.anchors_a`.",
        "data.paired": (
            "Whether A and B match item by item, and so must be split into disjoint halves. `yes` "
            "or `no` overrides what is detected."
        ),
        "data.array": (
            "The array, tensor, sheet, layer or embedding to read from a file that holds several. "
            "Of several names, as in `X_lsi,X_pca`, each file gives the first that it has. It "
            "applies to tables, and to sets in `.npz` files."
        ),
        "data.as_stored": (
            "Takes every row and number for a measurement. Tables then have no codes, marks, heaps "
            "or rows of zeros, and their names are not checked. Sets have no padding, and must "
            "have one size. Images keep their no-data and wild pixels, show the background through "
            "all transparency, and are read through any display table; the networks' squares have "
            "8 bits and at most three channels, every local rung is tried before them, and added "
            "noise is no rung. A run that began before 0.2 goes on so by itself."
        ),
    },
    "Reading images": {
        "data.image_size": (
            "The side of the square that images are resized to, a multiple of 8 from 16 to 512. "
            "With 0, mcm finds the median shorter edge in A and in B, takes the smaller, and picks "
            "the nearest in ratio of 16, 32 and 64. With `ladder=full` it does not affect the "
            "crops, and is the size of outputs with `--nofull_size`."
        ),
        "data.channels": (
            "1 for grey or 3 for colour. With 0, each side decides for itself: an array by its "
            "shape, and files by whether any of 48 sampled ones has colour."
        ),
        "data.fit": "`resize` squashes an image to a square, and `crop` keeps its central square.",
        "data.background": "The grey level behind transparent pixels.",
        "data.alpha": (
            "With `ladder=full`, takes the last of an array's 2 or 4 channels as opacity, not as "
            "data."
        ),
        "data.thicken_edges": (
            "The sides (`a`, `b`, `both` or `none`) whose dark lines are widened by a pixel each "
            "way before shrinking. `auto` does so for the left halves in a root named `edges2*`."
        ),
        "data.label_maps": (
            "The sides (`a`, `b`, `both` or `none`) that hold label maps, which are resized by "
            "nearest neighbour. `auto` does so for Cityscapes' labels."
        ),
        "data.reverse": "Swaps a root's A and B. The other keys name the sides after the swap.",
        "data.attribute": (
            "The attribute by which CelebA is divided into A and B: `NAME` for with against "
            "without, or `NAME_A,NAME_B`."
        ),
        "data.skip_bad_files": (
            "Leaves out unreadable images, and counts them in the run's notes. A file that only "
            "needs an extra is never left out."
        ),
        "data.cache_dir": (
            "Where decoded images are kept. If unset, it is the first of `$MCM_CACHE_DIR`, "
            "`$XDG_CACHE_HOME/mcm` and `~/.cache/mcm` that is defined."
        ),
        "data.tfds_dir": (
            "Where prepared TFDS data sets are. If unset, it is `$TFDS_DATA_DIR`, or else "
            "`~/tensorflow_datasets`."
        ),
    },
    "Reading tables": {
        "data.header": (
            "`yes` or `no` says whether a first row of numbers, such as years, holds the columns' "
            "names. A row of text is always a header."
        ),
        "data.decimal": (
            "`point` or `comma` names the decimal mark where a file leaves it open: `1.234` and "
            "`1,234` may have a thousands separator, and `1,5` may be two columns. A file that "
            "shows its own mark keeps it."
        ),
        "data.delimiter": (
            "`comma`, `semicolon`, `tab`, `bar` or `space` names what parts the cells, for a file "
            "that has that character. `none` says that rows such as `6 284` are one number each."
        ),
        "data.id_column": (
            "The column of ids, by name or by number from 1, or `none`. Use it for ids that are "
            "not recognised, or for a first column that counts upwards. A column given by number "
            "is not taken for ids if it holds fractions."
        ),
        "data.ignore_columns": (
            "The columns to leave out, by name or number, as in `species,7`. A number drops that "
            "column from both tables."
        ),
        "data.codes": (
            "Columns to copy from the input and not to fit, by name or number. Unlike ignored "
            "ones, they stay in arrays."
        ),
        "data.measured": (
            "Columns to map although they look like ids, codes or marks, by name or number, or "
            "`all`."
        ),
        "data.same_columns": (
            "`yes` says that the columns of A and B correspond, and `no` that they do not."
        ),
        "data.labels": "The column, in both tables, that gives some or all rows a label.",
        "data.transpose": (
            "`yes` says that each column is an item, and `a` or `b` says so of one table. `auto` "
            "means `no` in training, and as in training afterwards."
        ),
        "data.drop_missing": "Leaves out rows that lack a value, and counts them.",
        "data.standardize": (
            "With `ladder=paper`, scales each column by its own factor, for columns in unrelated "
            "units. This destroys a rotation between A and B, so leave it off when the columns "
            "share a unit. The full ladder tries both ways by itself."
        ),
    },
    "Reading sets": {
        "data.keep_zeros": (
            "For sets, takes rows of zeros for points unless they pad a set's end. The sets may "
            "have any sizes."
        ),
    },
}
